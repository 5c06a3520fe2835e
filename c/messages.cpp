#include "base/utf8.h"
#include "handles.h"

using namespace dunnock::c;

namespace {

void append_message(dunnock_messages* messages, dunnock::Message message) {
  const std::lock_guard lock(required(messages, "messages").mutex);
  messages->list.push_back(std::move(message));
}

}  // namespace

dunnock_error* dunnock_messages_new(const char* json, dunnock_messages** messages) {
  return guarded([&] {
    auto& out = output(messages, "messages");
    out = new dunnock_messages{.mutex = {}, .list = dunnock::messages_from_json(json != nullptr ? json : "[]")};
  });
}

void dunnock_messages_free(dunnock_messages* messages) { delete messages; }

dunnock_error* dunnock_messages_add(dunnock_messages* messages, const char* role, const char* text) {
  return guarded([&] {
    dunnock::Message message;
    message.role = text_in(role, "role");
    message.content = text_in(text, "text");
    append_message(messages, std::move(message));
  });
}

dunnock_error* dunnock_messages_add_tool_result(dunnock_messages* messages, const char* call_id, const char* text) {
  return guarded([&] {
    dunnock::Message message = {.role = "tool"};
    message.tool_call_id = text_in(call_id, "call_id");
    message.content = text_in(text, "text");
    append_message(messages, std::move(message));
  });
}

dunnock_error* dunnock_messages_attach(dunnock_messages* messages, const dunnock_media* media, size_t offset) {
  return guarded([&] {
    const dunnock::Attachment attachment(required(media, "media").media, offset);
    const std::lock_guard lock(required(messages, "messages").mutex);
    if (messages->list.empty()) fail(dunnock::ErrorKind::invalid_argument, "there is no message to attach to");
    dunnock::Message& last = messages->list.back();
    if (offset > last.content.size() || dunnock::base::is_utf8_continuation(last.content[offset])) {
      fail(dunnock::ErrorKind::invalid_argument, "the offset {} is not between two characters of a text of {} bytes",
           offset, last.content.size());
    }
    last.media.insert(std::ranges::upper_bound(last.media, offset, {}, &dunnock::Attachment::offset), attachment);
  });
}

dunnock_error* dunnock_messages_count(const dunnock_messages* messages, size_t* count) {
  return guarded([&] {
    auto& out = output(count, "count");
    const std::lock_guard lock(required(messages, "messages").mutex);
    out = messages->list.size();
  });
}

dunnock_error* dunnock_messages_erase(dunnock_messages* messages, size_t first, size_t count) {
  return guarded([&] {
    const std::lock_guard lock(required(messages, "messages").mutex);
    auto& list = messages->list;
    if (first > list.size() || count > list.size() - first) {
      fail(dunnock::ErrorKind::invalid_argument, "cannot erase {} messages from index {} on: there are {}", count,
           first, list.size());
    }
    list.erase(list.begin() + first, list.begin() + first + count);
  });
}

dunnock_error* dunnock_messages_to_json(const dunnock_messages* messages, char** json) {
  return guarded([&] {
    auto& out = output(json, "json");
    out = text_out(dunnock::messages_to_json(required(messages, "messages").copy()));
  });
}
