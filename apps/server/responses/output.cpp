#include "responses/output.h"

#include <algorithm>
#include <cstddef>
#include <ctime>
#include <span>
#include <string_view>
#include <utility>

#include "blocks.h"
#include "dunnock/openai.h"
#include "dunnock/option_table.h"
#include "responses/ids.h"
#include "translate.h"

namespace dunnock::server::responses {
namespace {

using base::Json;
using base::JsonWriter;

/// What differs between the kinds of item in an output.
struct ItemKind {
  std::string_view type;
  std::string_view id_prefix;
  std::string_view events;   ///< The start of the names of its deltas.
  std::string_view content;  ///< The key of its text.
  std::string_view part;     ///< The type of the part that holds the text. A call has none.
};

constexpr ItemKind reasoning = {"reasoning", "rs", "response.reasoning_text", "text", "reasoning_text"};
constexpr ItemKind message = {"message", "msg", "response.output_text", "text", "output_text"};
constexpr ItemKind function_call = {"function_call", "fc", "response.function_call_arguments", "arguments", ""};
constexpr ItemKind custom_call = {"custom_tool_call", "ctc", "response.custom_tool_call_input", "input", ""};

/// A call that was cut was never made, so no result will answer it, and it is left out.
Message as_message(const Block& block) {
  Message part = {.role = "assistant"};
  if (block.kind == Block::Kind::thinking) part.thinking = block.content;
  if (block.kind == Block::Kind::text) part.content = block.content;
  if (block.kind == Block::Kind::call && !block.cut) part.tool_calls = {{block.call_id, block.name, block.content}};
  return part;
}

class ResponseWriter final : public BlockResponder {
 public:
  ResponseWriter(const ServedModel& served, Exchange& exchange, const Request& request, ResponseStore& store,
                 Opening opening)
      : BlockResponder(served, exchange, request), store_(store), opening_(std::move(opening)) {}

  void on_prompt(std::size_t /*index*/, const Prompt& /*prompt*/, std::span<const PromptScore> /*scores*/) override {
    for (const char* type : {"response.created", "response.in_progress"}) {
      send(type, [&](JsonWriter& out) {
        out.key("response").raw(begin_response("in_progress").key("usage").null().end_object().text());
      });
    }
  }

  void on_piece(std::size_t choice, const ReplyPiece& piece) override {
    if (with_logprobs_) openai::append_logprobs(served_.model, piece.raw, unsent_logprobs_);
    BlockResponder::on_piece(choice, piece);
  }

  void on_end(const Usage& usage, const SamplingOptions& sampling) override {
    const std::string status = finish_reason() == FinishReason::stop ? "completed" : "incomplete";
    JsonWriter out = begin_response(status);
    const Json used = Json::parse(sampling_to_json(sampling));
    for (const char* name : {"temperature", "top_p"}) out.key(name).raw(used.at(name).dump());
    write_usage(out.key("sampling").raw(used.dump()).key("usage"), usage);
    const std::string& json = out.end_object().text();

    // First, since the client may build on it as soon as it has the answer.
    if (opening_.to_store) {
      for (const Block& block : blocks()) opening_.to_store->output.push_back(as_message(block));
      opening_.to_store->json = json;
      store_.add(std::move(*opening_.to_store));
    }
    const auto whole_response = [&](JsonWriter& event) { event.key("response").raw(json); };
    send("response." + status, whole_response, true);
    if (!streaming_) exchange_.send_json(json);
  }

 private:
  void on_block_begin(const Block& block) override {
    logprobs_.clear();
    send_item("response.output_item.added", block, item_json(block, false));
    if (kind_of(block).part.empty()) return;
    send_about("response.content_part.added", block, [&](JsonWriter& out) { out.key("part").raw(part_json(block)); });
  }

  void on_block_delta(const Block& block, std::string_view delta) override {
    const std::string logprobs = std::exchange(unsent_logprobs_, {});
    if (block.kind == Block::Kind::text)
      logprobs_.append(logprobs_.empty() || logprobs.empty() ? "" : ",").append(logprobs);
    if (&kind_of(block) != &custom_call) send_text(".delta", block, "delta", delta, logprobs);
  }

  void on_block_end(const Block& block) override {
    const ItemKind& kind = kind_of(block);
    const std::string text = text_of(block);
    if (&kind == &custom_call) send_text(".delta", block, "delta", text, "");
    send_text(".done", block, kind.content, text, logprobs_);
    if (!kind.part.empty()) {
      send_about("response.content_part.done", block, [&](JsonWriter& out) { out.key("part").raw(part_json(block)); });
    }
    const std::string item = item_json(block, true);
    output_.append(output_.empty() ? "" : ",").append(item);
    send_item("response.output_item.done", block, item);
  }

  ClientTool tool_of(const Block& call) const {
    const auto found = opening_.tools.by_function.find(call.name);
    return found == opening_.tools.by_function.end() ? ClientTool{.name = call.name} : found->second;
  }

  const ItemKind& kind_of(const Block& block) const {
    if (block.kind == Block::Kind::call) return tool_of(block).custom ? custom_call : function_call;
    return block.kind == Block::Kind::text ? message : reasoning;
  }

  std::string id_of(const Block& block) const { return item_id(kind_of(block).id_prefix, opening_.id, block.index); }

  /// Of a block that is empty or has ended.
  std::string text_of(const Block& block) const {
    if (&kind_of(block) != &custom_call) return block.content;
    if (block.cut || block.content.empty()) return {};
    return Json::parse(block.content).get<std::string>(custom_argument, "");
  }

  std::string part_json(const Block& block) const {
    JsonWriter out = typed(kind_of(block).part);
    out.field("text", block.content);
    if (block.kind == Block::Kind::text) out.key("annotations").raw("[]").key("logprobs").raw("[" + logprobs_ + "]");
    return out.end_object().text();
  }

  std::string item_json(const Block& block, bool ended) const {
    const ItemKind& kind = kind_of(block);
    const char* last_status = block.cut ? "incomplete" : "completed";
    JsonWriter out = typed(kind.type);
    out.field("id", id_of(block)).field("status", ended ? last_status : "in_progress");
    if (block.kind == Block::Kind::call) {
      const ClientTool tool = tool_of(block);
      out.field("call_id", block.call_id).field("name", tool.name).field(kind.content, text_of(block));
      if (!tool.space.empty()) out.field("namespace", tool.space);
      return out.end_object().text();
    }
    if (block.kind == Block::Kind::text) out.field("role", "assistant");
    if (block.kind == Block::Kind::thinking) out.key("summary").raw("[]");
    return out.key("content").raw(ended ? "[" + part_json(block) + "]" : "[]").end_object().text();
  }

  /// Leaves the object open.
  JsonWriter begin_response(std::string_view status) const {
    JsonWriter out = opening_.settings;
    out.field("status", status).key("error").null();
    out.key("completed_at").raw(status == "completed" ? std::to_string(std::time(nullptr)) : "null");
    out.key("incomplete_details").raw(status == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null");
    out.key("tools").raw(opening_.tools.json).key("output").raw("[" + output_ + "]");
    return out;
  }

  void write_usage(JsonWriter& out, const Usage& usage) const {
    // A piece may hold both thinking and text, so its tokens do not tell.
    std::size_t thought = 0;
    for (const Block& block : blocks()) {
      if (block.kind == Block::Kind::thinking) thought += served_.model.tokenize(block.content).size();
    }
    out.begin_object().field("input_tokens", usage.prompt_tokens).key("input_tokens_details").begin_object();
    out.field("cached_tokens", usage.cached_tokens).field("cache_write_tokens", 0).end_object();
    out.field("output_tokens", usage.completion_tokens).key("output_tokens_details").begin_object();
    out.field("reasoning_tokens", std::min(thought, usage.completion_tokens)).end_object();
    out.field("total_tokens", usage.prompt_tokens + usage.completion_tokens).end_object();
  }

  template <class Members>
  void send(std::string_view type, const Members& members, bool last = false) {
    if (!streaming_) return;
    const auto numbered = [&](JsonWriter& out) { members(out.field("sequence_number", sent_events_++)); };
    exchange_.send_part(event_stream, typed_event(type, numbered), last);
  }

  void send_item(std::string_view type, const Block& block, std::string_view item) {
    send(type, [&](JsonWriter& out) { out.field("output_index", block.index).key("item").raw(item); });
  }

  template <class Members>
  void send_about(std::string_view type, const Block& block, const Members& members) {
    send(type, [&](JsonWriter& out) {
      out.field("output_index", block.index).field("item_id", id_of(block));
      if (!kind_of(block).part.empty()) out.field("content_index", 0);
      members(out);
    });
  }

  void send_text(const char* stage, const Block& block, std::string_view key, std::string_view text,
                 const std::string& logprobs) {
    send_about(std::string(kind_of(block).events) + stage, block, [&](JsonWriter& out) {
      out.field(key, text);
      if (block.kind == Block::Kind::text) out.key("logprobs").raw("[" + logprobs + "]");
    });
  }

  ResponseStore& store_;
  Opening opening_;
  std::size_t sent_events_ = 0;

  // JSON objects with commas between.
  std::string output_;           ///< The items that have ended.
  std::string logprobs_;         ///< Of the open block.
  std::string unsent_logprobs_;  ///< Of the tokens since the last delta.
};

}  // namespace

std::unique_ptr<Responder> make_responder(const ServedModel& served, Exchange& exchange, const Request& request,
                                          ResponseStore& store, Opening opening) {
  return std::make_unique<ResponseWriter>(served, exchange, request, store, std::move(opening));
}

}  // namespace dunnock::server::responses
