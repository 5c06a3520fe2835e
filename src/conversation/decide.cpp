#include "dunnock/decide.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/math.h"
#include "base/utf8.h"
#include "dunnock/conversation.h"

namespace dunnock {
namespace {

/// Stands for the reply in a sample chat, which shows what the template writes around one.
constexpr std::string_view sample_reply = "Prunella";

struct ReplyFrame {
  std::string before = {};
  std::string after = {};
};

/// `open` is the prompt for `question`. Parts that the template does not show are empty.
ReplyFrame find_frame(const ChatTemplate& chat_template, const Message& question, const ChatOptions& options,
                      std::string_view open) {
  const std::vector<Message> chat = {question, {.role = "assistant", .content = std::string(sample_reply)}};
  std::string closed;
  try {
    closed = chat_template.render(chat, options, false).text;
  } catch (const Error&) {
    return {};
  }
  const std::size_t at = closed.rfind(sample_reply);
  if (at == std::string::npos) return {};
  const bool follows_prompt = closed.starts_with(open) && open.size() <= at;
  return {.before = follows_prompt ? closed.substr(open.size(), at - open.size()) : "",
          .after = closed.substr(at + sample_reply.size())};
}

/// The tokens of `after` up to the marker that ends the turn. What follows that is the template's work.
std::vector<Token> end_of_turn(const Model& model, std::string_view after) {
  std::vector<Token> tokens = model.tokenize(after, {.at_start = false});
  const std::vector<Token>& ends = model.end_tokens();
  const auto marker = std::ranges::find_if(
      tokens, [&](Token token) { return model.tokenizer()->is_control(token) || std::ranges::count(ends, token) > 0; });
  if (marker != tokens.end()) return {tokens.begin(), marker + 1};
  if (!ends.empty()) return {ends.front()};
  if (tokens.empty()) fail(ErrorKind::unsupported, "the model has no token that ends a reply, so it cannot decide");
  return tokens;
}

/// Removes the spaces that end a prompt, since a tokenizer joins them to the next word, and returns them.
std::string take_final_spaces(ChatPrompt& prompt) {
  const std::size_t end = prompt.text.find_last_not_of(' ') + 1;
  std::string spaces = prompt.text.substr(end);
  prompt.text.resize(end);
  for (TextRange& range : prompt.plain) range = {std::min(range.begin, end), std::min(range.end, end)};
  return spaces;
}

/// The tokens of `reply` as they are in a whole chat, where those of `prompt` allow it.
std::vector<Token> spell_after(const Tokenizer& tokenizer, ChatPrompt prompt, const std::string& reply) {
  const std::vector<Token> start = prompt.encode(tokenizer);
  prompt.plain.push_back({prompt.text.size(), prompt.text.size() + reply.size()});
  prompt.text += reply;
  const std::vector<Token> whole = prompt.encode(tokenizer);
  const auto [in_start, rest] = std::ranges::mismatch(start, whole);
  if (in_start == start.end() && rest != whole.end()) return {rest, whole.end()};
  const TextRange all = {0, reply.size()};
  return tokenizer.encode(reply, {.at_start = false, .plain = {&all, 1}});
}

}  // namespace

std::string decision_to_json(const Decision& decision) {
  base::JsonWriter out;
  out.begin_object().field("choice", decision.choice).key("choices").begin_array();
  for (const Decision::Choice& choice : decision.choices) {
    out.begin_object().field("text", choice.text).field("probability", choice.probability).end_object();
  }
  return out.end_array().end_object().text();
}

Decider::Decider(Model model, ChatTemplate chat_template, std::vector<std::string> choices, ChatOptions options)
    : model_(std::move(model)),
      template_(std::move(chat_template)),
      choices_(std::move(choices)),
      options_(std::move(options)) {
  if (!model_.tokenizer()) fail(ErrorKind::invalid_argument, "a decision needs a model with a tokenizer");
  if (choices_.size() < 2) fail(ErrorKind::invalid_argument, "a decision needs two or more choices");
  if (options_.thinking == true || options_.thinking_budget.value_or(0) > 0) {
    fail(ErrorKind::invalid_argument, "a decision generates nothing, so the model cannot think first");
  }
  if (options_.tool_choice == ToolChoice::required || !options_.required_tool.empty()) {
    fail(ErrorKind::invalid_argument, "a decision is between texts, so a tool call cannot be required");
  }
  options_.thinking = false;

  const Message question = {.content = "a"};
  ChatPrompt sample = open_answer({&question, 1});
  const ReplyFrame frame = find_frame(template_, question, options_, sample.text);
  lead_ = frame.before;
  sample.text += lead_;
  const std::string spaces = take_final_spaces(sample);
  const std::vector<Token> end = end_of_turn(model_, frame.after);

  std::set<std::vector<Token>> seen;
  for (const std::string& choice : choices_) {
    if (choice.empty()) fail(ErrorKind::invalid_argument, "a choice is empty");
    model_.refuse_if_far_too_long(choice, "a choice");
    std::vector<Token> tokens = spell_after(*model_.tokenizer(), sample, spaces + choice);
    if (!seen.insert(tokens).second) {
      fail(ErrorKind::invalid_argument, "the choice '{}' is given twice", base::printable(choice));
    }
    tokens.insert(tokens.end(), end.begin(), end.end());
    targets_.emplace_back(std::move(tokens));
  }
}

/// Some templates open the thinking whatever they are asked. It is closed with nothing in it.
ChatPrompt Decider::open_answer(std::span<const Message> messages) const {
  ChatPrompt prompt = template_.apply(messages, options_, true, model_.tokenizer().get(), model_.media_encoder());
  const ThinkingFormat thinking = template_.reply_format(prompt, options_).thinking;
  if (thinking.started) prompt.text += (prompt.text.ends_with('\n') ? "\n" : "") + thinking.close + thinking.gap;
  return prompt;
}

std::vector<Token> Decider::prompt(std::span<const Message> messages) const {
  MediaPrompt whole = media_prompt(messages);
  if (!whole.media.empty())
    fail(ErrorKind::invalid_argument, "messages with pictures or sounds need Decider::media_prompt");
  return std::move(whole.tokens);
}

MediaPrompt Decider::media_prompt(std::span<const Message> messages) const {
  if (messages.empty()) fail(ErrorKind::invalid_argument, "there is no message to reply to");
  if (messages.back().role == "assistant") {
    fail(ErrorKind::invalid_argument, "the last message is the assistant's, so there is no reply to decide on");
  }
  refuse_if_far_too_long(model_, messages);
  for (const Message& message : messages) {
    for (const Attachment& attached : message.media) model_.require_media(attached.media.kind());
  }
  ChatPrompt prompt = open_answer(messages);
  prompt.text += lead_;
  take_final_spaces(prompt);
  return model_.tokenize_chat(prompt);
}

Decision Decider::decision(std::span<const Score> scores) const {
  if (scores.size() != choices_.size()) {
    fail(ErrorKind::invalid_argument, "there are {} scores for {} choices", scores.size(), choices_.size());
  }
  const auto best = std::ranges::max_element(scores, {}, &Score::logprob);
  if (!std::isfinite(best->logprob)) fail(ErrorKind::bad_output, "the model gives none of the choices any probability");

  Decision decision = {.choice = choices_[static_cast<std::size_t>(best - scores.begin())]};
  double total = 0;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    decision.choices.push_back({choices_[i], base::exp(scores[i].logprob - best->logprob)});
    total += decision.choices.back().probability;
  }
  for (Decision::Choice& choice : decision.choices) choice.probability /= total;
  return decision;
}

Decision Decider::decide(std::span<const Message> messages, const Progress& progress, CancelFlag cancel) const {
  Session session = model_.session();
  session.prefill(media_prompt(messages), {.progress = progress, .cancel = cancel});
  return decision(session.score(targets_, {.cancel = cancel}));
}

Decision decide(const Model& model, std::string question, std::vector<std::string> choices,
                std::vector<Attachment> media) {
  const Message message = {.content = std::move(question), .media = std::move(media)};
  return Decider(model, chat_template(model), std::move(choices)).decide({&message, 1});
}

}  // namespace dunnock
