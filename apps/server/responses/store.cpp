#include "responses/store.h"

#include <iterator>
#include <utility>

namespace dunnock::server {

std::size_t bytes_of(std::span<const Message> messages) {
  std::size_t bytes = messages.size_bytes();
  for (const Message& message : messages) {
    bytes += message.content.size() + message.thinking.size() + message.tool_call_id.size() + message.name.size();
    for (const ToolCall& call : message.tool_calls) {
      bytes += sizeof(call) + call.id.size() + call.name.size() + call.arguments.size();
    }
  }
  return bytes;
}

std::size_t media_bytes_of(std::span<const Message> messages) {
  std::size_t bytes = 0;
  for (const Message& message : messages) {
    for (const Attachment& attached : message.media) bytes += sizeof(attached) + attached.media.bytes().size();
  }
  return bytes;
}

void ResponseStore::add(StoredResponse response) {
  const std::size_t bytes =
      bytes_of(response.input) + media_bytes_of(response.input) + bytes_of(response.output) + response.json.size();
  if (bytes > most_bytes) return;
  // The entry joins the list by a splice, which cannot throw and leave it without a place.
  Entries added = {{std::make_shared<const StoredResponse>(std::move(response)), bytes}};
  const std::lock_guard lock(mutex_);
  places_.emplace(added.front().response->id, added.begin());
  entries_.splice(entries_.begin(), added);
  bytes_ += bytes;
  while (entries_.size() > most_entries || bytes_ > most_bytes) drop(std::prev(entries_.end()));
}

std::shared_ptr<const StoredResponse> ResponseStore::find(std::string_view id, std::string_view api_key) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(id);
  if (found == places_.end() || found->second->response->api_key != api_key) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front().response;
}

void ResponseStore::erase(std::string_view id) {
  const std::lock_guard lock(mutex_);
  if (const auto found = places_.find(id); found != places_.end()) drop(found->second);
}

void ResponseStore::drop(Entries::iterator entry) {
  bytes_ -= entry->bytes;
  places_.erase(entry->response->id);
  entries_.erase(entry);
}

}  // namespace dunnock::server
