#include <limits>

#include "chat_choice.h"
#include "dunnock/conversation.h"
#include "envelope.h"
#include "fields.h"
#include "routes.h"

namespace dunnock::server {
namespace {

using base::Json;

constexpr Envelope::Kind kind = {"chatcmpl-", "chat.completion", "chat.completion.chunk"};
constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

DecodeOptions read_chat_decode_options(Fields& fields) {
  DecodeOptions options = read_decode_options(fields, unlimited);
  options.max_tokens = fields.get<std::size_t>("max_completion_tokens").value_or(options.max_tokens);
  options.logprobs = fields.get<bool>("logprobs").value_or(false);
  options.top_logprobs = fields.count("top_logprobs", 0, most_top_logprobs).value_or(0);
  if (options.top_logprobs > 0 && !options.logprobs) refuse("top_logprobs", "needs logprobs to be true");
  return options;
}

void read_tool_choice(const Json& choice, ChatOptions& options) {
  const std::string_view word = choice.is_string() ? choice.as_string() : "";
  if (choice.is_object() && choice.get("type", "") == "function") {
    options.tool_choice = ToolChoice::required;
    options.required_tool = choice.at("function").at("name").as_string();
  } else if (word == "required") {
    options.tool_choice = ToolChoice::required;
  } else if (word == "none") {
    options.tool_choice = ToolChoice::none;
  } else if (word != "auto") {
    refuse("tool_choice", "must be none, auto, required, or one function");
  }
}

/// A reply that may or may not be a call is not constrained, so it can keep no promise about its form.
void check_free_choice(const Json& tools, bool constrained) {
  for (const Json& tool : tools.items()) {
    if (constrained) refuse("tools", "and a constraint on the answer need tool_choice to be none");
    if (tool.get("function").value_or(tool).get("strict", false)) {
      refuse("tools", "can be strict only if tool_choice is required or one function");
    }
  }
}

ChatOptions read_chat_options(Fields& fields, bool constrained) {
  ChatOptions options;
  if (const auto choice = fields.find("tool_choice")) read_tool_choice(*choice, options);
  if (const auto tools = fields.find("tools")) {
    options.tools = tools_from_json(tools->dump());
    if (options.tool_choice == ToolChoice::automatic) check_free_choice(*tools, constrained);
  }
  if (const auto variables = fields.find("chat_template_kwargs")) {
    options.variables = variables->dump();
    if (const auto thinking = variables->get("enable_thinking")) options.thinking = thinking->as_bool();
  }
  fields.allow_only("reasoning_effort", R"("none")");
  if (fields.find("reasoning_effort")) options.thinking = false;
  options.thinking_budget = fields.get<std::size_t>("thinking_budget");
  return options;
}

}  // namespace

void answer_chat(Service& service, Exchange& exchange) {
  Fields fields(exchange.request());
  const DecodeOptions options = read_chat_decode_options(fields);
  const ChatOptions chat = read_chat_options(fields, options.constraint != nullptr);
  Envelope envelope(service, exchange, fields, kind, *options.seed);
  const bool parallel_calls = fields.get<bool>("parallel_tool_calls").value_or(true);
  fields.allow_only("modalities", R"(["text"])");
  const Json messages = fields.require("messages");
  fields.finish();

  const ChatTurn turn(service.model, service.chat_template(!chat.tools.empty()), messages_from_json(messages.dump()),
                      chat);
  const ChatChoice::Settings settings = {service.model, envelope, options.logprobs, parallel_calls ? unlimited : 1};
  std::vector<ChatChoice> choices;
  choices.reserve(options.candidates);
  for (std::size_t i = 0; i < options.candidates; ++i) choices.emplace_back(settings, i, turn.parser(options, i));
  envelope.finish(service.generate({.prompt = turn.tokens(),
                                    .decode = turn.constrain(options),
                                    .on_piece = [&](const Piece& piece) { choices[piece.candidate].add(piece); },
                                    .cancelled = [&] { return exchange.cancelled(); }}));
}

}  // namespace dunnock::server
