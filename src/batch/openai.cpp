#include "batch/openai.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::batch {
namespace {

using base::Json;
using base::JsonWriter;

constexpr std::size_t most_candidates = 128;
constexpr std::size_t most_top_logprobs = 20;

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
                                "verbosity"};
  return std::ranges::find(names, name) != names.end();
}

/// The value by which some clients turn an option off.
bool means_unset(std::string_view name, const Json& value) {
  if (name == "stop") return value.is_string() && value.as_string().empty();
  const bool is_limit = name == "max_tokens" || name == "max_completion_tokens" || name == "top_k";
  return is_limit && value.is_number() && value.as_double() == -1;
}

void add_response_format(OptionValues& values, const Json& format) {
  const std::string_view type = format.at("type").as_string();
  if (type == "json_schema") {
    values.emplace_back("json_schema", format.at("json_schema").at("schema").dump());
  } else if (format.size() > 1 || (type != "text" && type != "json_object")) {
    format.reject(
        R"(expected the type text or json_object alone, or json_schema with {"json_schema": {"schema": ...}})");
  } else if (type == "json_object") {
    values.emplace_back("json_schema", R"({"type": "object"})");
  }
}

/// The fields of a request under the table's names. `input` is the one that has the text.
OptionValues options_of(const Json& body, std::string_view input) {
  OptionValues values;
  std::vector<std::string> unknown;
  for (const auto& [name, value] : body.members()) {
    if (value.is_null() || name == input || is_no_option(name) || means_unset(name, value)) continue;
    const OptionInfo* option = find_option(name);
    const bool is_for_chat = name.ends_with("logprobs") || (option != nullptr && option->group == OptionGroup::chat);
    if (name == "response_format") {
      add_response_format(values, value);
    } else if (name == "max_completion_tokens") {
      values.emplace_back("max_tokens", value.dump());
    } else if (name == "chat_template_kwargs" && input == "messages") {
      values.emplace_back("variables", value.dump());
    } else if (name == "parallel_tool_calls" && input == "messages") {
      values.emplace_back("parallel_calls", value.dump());
    } else if (name == "reasoning_effort" && input == "messages") {
      if (value.as_string() == "none") values.emplace_back("thinking", "false");
    } else if (name == "top_p" && value.is_number() && value.as_double() == 0) {
      values.emplace_back("top_p", "1e-300");  // OpenAI allows 0, which leaves only the likeliest token.
    } else if (option != nullptr && (input == "messages" || !is_for_chat)) {
      values.emplace_back(name, value.dump());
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

/// Leaves the object open.
JsonWriter& begin_token(JsonWriter& out, const Tokenizer& tokenizer, const TokenLogprob& entry) {
  const std::string_view bytes = tokenizer.bytes(entry.token);
  out.begin_object().field("token", bytes).field("logprob", entry.logprob).key("bytes").begin_array();
  for (const char byte : bytes) out.value(static_cast<unsigned char>(byte));
  return out.end_array();
}

void write_logprobs(JsonWriter& out, const Model& model, const Candidate& candidate) {
  std::size_t count = candidate.logprobs.size();
  // As at OpenAI, the token that ends a message is no part of its content.
  const bool stopped = candidate.finish_reason == FinishReason::stop && count > 0;
  if (stopped && std::ranges::count(model.end_tokens(), candidate.tokens.back()) > 0) --count;
  out.begin_object().key("content").begin_array();
  for (std::size_t i = 0; i < count; ++i) {
    begin_token(out, *model.tokenizer(), {candidate.tokens[i], candidate.logprobs[i]});
    out.key("top_logprobs").begin_array();
    for (std::size_t rank = 0; !candidate.top_logprobs.empty() && rank < candidate.top_logprobs[i].size(); ++rank) {
      begin_token(out, *model.tokenizer(), candidate.top_logprobs[i][rank]).end_object();
    }
    out.end_array().end_object();
  }
  out.end_array().key("refusal").null().end_object();
}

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
  std::size_t generated = 0;
  for (std::size_t i = 0; i < reply.candidates.size(); ++i) {
    const Message& message = reply.candidates[i];
    const Candidate& candidate = reply.generation.candidates[i];
    generated += candidate.tokens.size();
    out.begin_object().field("index", i);
    if (shape.chat) {
      write_message(out.key("message"), message);
    } else {
      out.field("text", message.content);
    }
    if (shape.logprobs) {
      write_logprobs(out.key("logprobs"), model, candidate);
    } else {
      out.key("logprobs").null();
    }
    const char* stop = message.tool_calls.empty() ? "stop" : "tool_calls";
    out.field("finish_reason", candidate.finish_reason == FinishReason::stop ? stop : "length").end_object();
  }
  const std::size_t prompt = reply.generation.prompt_tokens;
  out.end_array().key("usage").begin_object().field("prompt_tokens", prompt).field("completion_tokens", generated);
  return out.field("total_tokens", prompt + generated).end_object().end_object().text();
}

class OpenAiJob final : public Job {
 public:
  explicit OpenAiJob(const JobSettings& settings) : settings_(settings) {}

  std::vector<std::string> columns() const override { return {}; }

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
    const Parsed& parsed = parse(options_of(body, chat ? "messages" : "prompt"));
    DecodeOptions decode = parsed.decode;
    decode.seed = decode.seed.value_or(row.number);

    const Shape shape = {.model = body.get("model", model.name()),
                         .chat = chat,
                         .logprobs = chat && (decode.logprobs || decode.top_logprobs > 0)};
    OnReply on_reply = [&model, shape, on_result = std::move(on_result)](const Reply& reply) {
      on_result({.json = response_body(model, shape, reply)});
    };
    if (chat) {
      const std::vector<Message> messages = messages_from_json(input.dump());
      const ChatTurn turn = checked_turn(model, chat_template(!parsed.chat.tools.empty()), messages, parsed.chat);
      return chat_work(turn, decode, std::move(on_reply));
    }
    model.refuse_if_far_too_long(input.as_string(), "the prompt");
    return generate_work(model.tokenize_prompt(input.as_string()), std::move(decode), std::move(on_reply));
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
  const Parsed& parse(OptionValues values) {
    values.insert(values.begin(), settings_.options.options.begin(), settings_.options.options.end());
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
