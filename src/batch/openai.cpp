#include "batch/openai.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "dunnock/openai.h"

namespace dunnock::batch {
namespace {

using base::Json;
using base::JsonWriter;
using openai::most_candidates;
using openai::most_top_logprobs;

/// Fields that are read elsewhere, or that mean nothing to a model.
bool is_no_option(std::string_view name) {
  constexpr std::array names = {"model",
                                "stream",
                                "user",
                                "metadata",
                                "safety_identifier",
                                "prompt_cache_key",
                                "prompt_cache_retention",
                                "store",
                                "service_tier",
                                "prediction",
                                "prompt_cache_options"};
  return std::ranges::find(names, name) != names.end();
}

/// The fields of a request under the table's names. `input` is the one that has the text.
OptionValues options_of(const Json& body, std::string_view input) {
  OptionValues values;
  std::vector<std::string> unknown;
  for (const auto& [name, value] : body.members()) {
    if (value.is_null() || name == input || is_no_option(name)) continue;
    const OptionInfo* option = find_option(name);
    const bool is_for_chat = name.ends_with("logprobs") || (option != nullptr && option->group == OptionGroup::chat);
    if (name == "response_format") {
      if (auto schema = openai::schema_of_response_format(value.dump())) values.emplace_back("json_schema", *schema);
    } else if (name == "max_completion_tokens") {
      values.emplace_back("max_tokens", openai::table_value("max_tokens", value.dump()));
    } else if (name == "chat_template_kwargs" && input == "messages") {
      values.emplace_back("variables", value.dump());
    } else if (name == "parallel_tool_calls" && input == "messages") {
      values.emplace_back("parallel_calls", value.dump());
    } else if (name == "reasoning_effort" && input == "messages") {
      const bool thinks = openai::is_effort(value.as_string());
      if (!thinks && value.as_string() != "none")
        value.reject("expected none, minimal, low, medium, high, xhigh or max");
      values.emplace_back("thinking", thinks ? "true" : "false");
    } else if (name == "verbosity" && input == "messages") {
      continue;
    } else if (option != nullptr && (input == "messages" || !is_for_chat)) {
      values.emplace_back(name, openai::table_value(name, value.dump()));
    } else {
      unknown.emplace_back(name);
    }
  }
  if (!unknown.empty())
    fail(ErrorKind::unsupported, "the body has fields that are not supported: {}", list_names(unknown));
  return values;
}

/// What a response needs to know of its request.
struct Shape {
  std::string model = {};
  bool chat = true;
  bool logprobs = false;
};

void write_message(JsonWriter& out, const Message& message) {
  const std::span<const ToolCall> calls = message.tool_calls;
  out.begin_object().field("role", "assistant").key("content");
  out.raw(message.content.empty() && !calls.empty() ? "null" : base::json_quote(message.content)).key("refusal").null();
  if (!message.thinking.empty()) out.field("reasoning_content", message.thinking);
  if (!calls.empty()) out.key("tool_calls").raw(tool_calls_to_json(calls));
  out.end_object();
}

std::string response_body(const Model& model, const Shape& shape, const Reply& reply) {
  JsonWriter out;
  // The time of day would differ from run to run.
  out.begin_object().field("object", shape.chat ? "chat.completion" : "text_completion").field("created", 0);
  out.field("model", shape.model).field("seed", reply.generation.seed).key("choices").begin_array();
  for (std::size_t i = 0; i < reply.candidates.size(); ++i) {
    const Message& message = reply.candidates[i];
    const Candidate& candidate = reply.generation.candidates[i];
    out.begin_object().field("index", i);
    if (shape.chat) {
      write_message(out.key("message"), message);
    } else {
      out.field("text", message.content);
    }
    if (shape.logprobs) {
      std::string list;
      const Piece whole = {.tokens = candidate.tokens,
                           .logprobs = candidate.logprobs,
                           .top_logprobs = candidate.top_logprobs,
                           .finish_reason = candidate.finish_reason};
      openai::append_logprobs(model, whole, list);
      out.key("logprobs").raw(R"({"content":[)" + list + R"(],"refusal":null})");
    } else {
      out.key("logprobs").null();
    }
    const char* stop = message.tool_calls.empty() ? "stop" : "tool_calls";
    out.field("finish_reason", candidate.finish_reason == FinishReason::stop ? stop : "length").end_object();
  }
  const std::size_t prompt = reply.generation.prompt_tokens;
  const std::size_t generated = reply.generation.timing.decode_tokens;
  out.end_array().key("usage").begin_object().field("prompt_tokens", prompt).field("completion_tokens", generated);
  return out.field("total_tokens", prompt + generated).end_object().end_object().text();
}

class OpenAiJob final : public Job {
 public:
  explicit OpenAiJob(JobSettings settings) : settings_(std::move(settings)) {}

  std::unique_ptr<Work> start(const Row& row, OnResult on_result) override {
    const Model& model = settings_.model;
    const Json body = row.fields.at("body");
    const std::string_view url = row.fields.get("url", body.contains("prompt") ? completions_url : chat_url);
    if (url != chat_url && url != completions_url) {
      fail(ErrorKind::unsupported, "the url '{}' is not supported: use {} or {}", base::printable(url), chat_url,
           completions_url);
    }
    const bool chat = url == chat_url;
    const Json input = body.at(chat ? "messages" : "prompt");
    const Parsed& parsed = parse(options_of(body, chat ? "messages" : "prompt"), chat);
    DecodeOptions decode = parsed.decode;
    decode.seed = decode.seed.value_or(row.number);

    const Shape shape = {.model = body.get("model", model.name()),
                         .chat = chat,
                         .logprobs = chat && (decode.logprobs || decode.top_logprobs > 0)};
    OnReply on_reply = [&model, shape, on_result = std::move(on_result)](const Reply& reply) {
      on_result({.json = response_body(model, shape, reply)});
    };
    if (chat) {
      std::vector<Message> messages = messages_from_json(input.dump());
      ChatOptions options = parsed.chat;
      const ChatTemplate& own_template = chat_template(!options.tools.empty());
      const openai::Style style = {body.get("reasoning_effort", std::string()), body.get("verbosity", std::string())};
      openai::apply_style(style, own_template, messages, options);
      return chat_work(model, own_template, messages, options, decode, std::move(on_reply));
    }
    return generate_work(model, input.as<std::string>(), {}, std::move(decode), std::move(on_reply));
  }

 private:
  static constexpr const char* chat_url = "/v1/chat/completions";
  static constexpr const char* completions_url = "/v1/completions";

  struct Parsed {
    OptionValues values = {};
    DecodeOptions decode = {};
    ChatOptions chat = {};
  };

  /// Lines mostly repeat the options of the one before, whose schema then need not be compiled again.
  const Parsed& parse(OptionValues values, bool chat) {
    values.insert(values.begin(), settings_.options.options.begin(), settings_.options.options.end());
    if (!chat) values.emplace(values.begin(), "max_tokens", std::to_string(openai::default_completion_tokens));
    if (last_ && last_->values == values) return *last_;
    const OptionReader reader = read_options(values);
    Parsed parsed = {std::move(values), settings_.decode_options(reader), reader.chat_options()};
    if (parsed.decode.candidates > most_candidates || parsed.decode.top_logprobs > most_top_logprobs) {
      fail(ErrorKind::invalid_argument, "n may be at most {}, and top_logprobs {}", most_candidates, most_top_logprobs);
    }
    last_ = std::move(parsed);
    return *last_;
  }

  const ChatTemplate& chat_template(bool with_tools) {
    if (!templates_.contains(with_tools)) templates_.emplace(with_tools, settings_.chat_template(with_tools));
    return templates_.at(with_tools);
  }

  JobSettings settings_;
  std::optional<Parsed> last_;
  std::map<bool, ChatTemplate> templates_;
};

}  // namespace

bool is_openai_line(const Json& row) {
  const std::optional<Json> body = row.is_object() ? row.get("body") : std::nullopt;
  return body && body->is_object() && (row.contains("custom_id") || row.contains("url"));
}

std::unique_ptr<Job> openai_job(const JobSettings& settings) { return std::make_unique<OpenAiJob>(settings); }

}  // namespace dunnock::batch
