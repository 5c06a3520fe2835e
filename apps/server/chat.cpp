#include <limits>
#include <set>

#include "base/utf8.h"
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

/// Leaves only the tools that `allowed` lists.
void narrow_tools(const Json& allowed, std::vector<Tool>& tools) {
  std::set<std::string_view> names;
  for (const Json& tool : allowed.items()) names.insert(tool.at("function").at("name").as_string());
  std::erase_if(tools, [&](const Tool& tool) { return names.erase(tool.name) == 0; });
  if (!names.empty()) refuse("tool_choice", "allows '" + base::printable(*names.begin()) + "', which is not declared");
}

void read_tool_choice(const Json& choice, ChatOptions& options) {
  const std::string_view word = choice.is_string() ? choice.as_string() : "";
  if (choice.is_object() && choice.get("type", "") == "function") {
    options.tool_choice = ToolChoice::required;
    options.required_tool = choice.at("function").at("name").as_string();
  } else if (choice.is_object() && choice.get("type", "") == "allowed_tools") {
    const Json allowed = choice.at("allowed_tools");
    narrow_tools(allowed.at("tools"), options.tools);
    const std::string_view mode = allowed.at("mode").as_string();
    if (mode != "auto" && mode != "required") refuse("tool_choice", "must have the mode auto or required");
    if (mode == "required") options.tool_choice = ToolChoice::required;
  } else if (word == "required") {
    options.tool_choice = ToolChoice::required;
  } else if (word == "none") {
    options.tool_choice = ToolChoice::none;
  } else if (word != "auto") {
    refuse("tool_choice", "must be none, auto, required, one function, or allowed tools");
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
  fields.read("tools", [&](const Json& tools) { options.tools = tools_from_json(tools.dump()); });
  fields.read("tool_choice", [&](const Json& choice) { read_tool_choice(choice, options); });
  if (options.tool_choice == ToolChoice::automatic) {
    fields.read("tools", [&](const Json& tools) { check_free_choice(tools, constrained); });
  }
  fields.read("chat_template_kwargs", [&](const Json& variables) {
    options.variables = variables.dump();
    if (const auto thinking = variables.get("enable_thinking")) options.thinking = thinking->as_bool();
  });
  fields.allow_only("verbosity", R"("medium")");
  fields.allow_only("reasoning_effort", R"("none")");
  if (fields.find("reasoning_effort")) options.thinking = false;
  options.thinking_budget = fields.get<std::size_t>("thinking_budget");
  return options;
}

std::vector<Message> read_messages(const Model& model, const Json& list) {
  std::vector<Message> messages = messages_from_json(list.dump());
  // A template may leave out what the assistant has said, such as its thinking.
  std::string said;
  for (const Message& message : messages) {
    if (message.role != "assistant") said += message.content;
  }
  model.refuse_if_far_too_long(said, "the conversation");
  return messages;
}

}  // namespace

void answer_chat(Service& service, Exchange& exchange) {
  Fields fields(exchange.request());
  const DecodeOptions options = read_chat_decode_options(fields);
  const ChatOptions chat = read_chat_options(fields, options.constraint != nullptr);
  Envelope envelope(service, exchange, fields, kind, *options.seed);
  const bool parallel_calls = fields.get<bool>("parallel_tool_calls").value_or(true);
  fields.allow_only("modalities", R"(["text"])");
  const Json listed = fields.require("messages");
  fields.finish();

  const std::vector<Message> messages = reading("messages", [&] { return read_messages(service.model, listed); });
  const ChatTurn turn(service.model, service.chat_template(!chat.tools.empty()), messages, chat);
  reading("messages", [&] { service.scheduler.check(turn.tokens()); });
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
