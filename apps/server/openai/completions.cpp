// /v1/completions

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "openai/envelope.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr Envelope::Kind completion_kind = {"cmpl-", "text_completion", "text_completion"};
constexpr std::size_t most_choices = 2048;
constexpr std::size_t most_echoed = std::size_t{1} << 22;  ///< Tokens and alternatives in one answer.

std::size_t characters(std::string_view bytes) {
  return bytes.size() - static_cast<std::size_t>(std::ranges::count_if(bytes, base::is_utf8_continuation));
}

class CompletionResponder final : public Envelope {
 public:
  CompletionResponder(const ServedModel& served, Exchange& exchange, Fields& fields, const Request& request, bool echo)
      : Envelope(served, exchange, fields, completion_kind, request),
        tokenizer_(*served.model.tokenizer()),
        candidates_(request.decode.candidates),
        as_in_chat_(fields.get<bool>("chat_logprobs").value_or(false)),
        echo_(echo) {
    if (echo && as_in_chat_) refuse("chat_logprobs", "cannot be combined with echo");
    if (echo && !request.reply_start.empty()) refuse("reply_start", "cannot be combined with echo");
    for (const Token token : request.reply_start) {
      const bool is_text =
          token >= 0 && static_cast<std::size_t>(token) < tokenizer_.size() && !tokenizer_.is_control(token);
      if (is_text) start_characters_ += characters(tokenizer_.bytes(token));
    }
  }

  void on_prompt(std::size_t index, const Prompt& prompt, std::span<const PromptScore> scores) override {
    Choice choice = {.text = echo_ ? prompt.text : "", .offset = characters(prompt.text) + start_characters_};
    // Tokens that healing has cut have no score. Those that spell them again are listed in their place.
    if (echo_ && with_logprobs_) choice.entries.resize(scores.size() + 1);
    // Counted back from the end, since a beginning token or a space that the tokenizer put first is not in the text.
    std::size_t offset = choice.offset;
    for (std::size_t i = choice.entries.empty() ? 0 : prompt.tokens.size(); i-- > 0;) {
      offset -= std::min(offset, characters(tokenizer_.bytes(prompt.tokens[i])));
      if (i < choice.entries.size())
        choice.entries[i] = {prompt.tokens[i], i == 0 ? std::nullopt : std::optional(scores[i - 1]), offset};
    }
    for (std::size_t i = 0; i < candidates_; ++i) unsent_[index * candidates_ + i] = choice;
  }

  void on_piece(std::size_t index, const ReplyPiece& reply) override {
    const Piece& piece = reply.raw;
    Choice& choice = unsent_.at(index);
    choice.text += piece.text;
    choice.offset -= std::min(choice.offset, healed_characters(piece));
    if (with_logprobs_ && as_in_chat_) openai::append_logprobs(served_.model, piece, choice.chat_entries);
    for (std::size_t i = 0; with_logprobs_ && !as_in_chat_ && i < piece.tokens.size(); ++i) {
      const Token token = piece.tokens[i];
      PromptScore score = {piece.logprobs[i]};
      if (!piece.top_logprobs.empty()) score.top = piece.top_logprobs[i];
      choice.entries.push_back({token, std::move(score), choice.offset});
      if (!tokenizer_.is_control(token)) choice.offset += characters(tokenizer_.bytes(token));
    }
    if (!streaming_ && !piece.finish_reason) return;

    base::JsonWriter out;
    out.begin_object().field("index", index).field("text", std::exchange(choice.text, {}));
    out.key("logprobs").raw(with_logprobs_ ? take_logprobs(choice) : "null");
    add(index, out.key("finish_reason").raw(finish_reason_json(piece.finish_reason)).end_object().text());
  }

 private:
  struct Entry {
    Token token = 0;
    std::optional<PromptScore> score = {};  ///< The first token of a prompt has none.
    std::size_t offset = 0;                 ///< In characters, from the start of the prompt.
  };

  /// What has not been sent yet.
  struct Choice {
    std::string text = {};
    std::vector<Entry> entries = {};
    std::string chat_entries = {};  ///< In their place under `chat_logprobs`: JSON objects with commas between.
    std::size_t offset = 0;         ///< Of the next generated token.
  };

  std::string take_logprobs(Choice& choice) const {
    if (as_in_chat_) return R"({"content":[)" + std::exchange(choice.chat_entries, {}) + "]}";
    return logprobs_json(std::exchange(choice.entries, {}));
  }

  std::size_t healed_characters(const Piece& piece) const {
    std::string bytes;
    for (const Token token : piece.tokens) bytes += tokenizer_.bytes(token);
    return characters(std::string_view(bytes).substr(0, piece.healed_bytes));
  }

  /// The alternatives by their text, and the token itself if it is not among them.
  std::string top_json(Token token, const PromptScore& score) const {
    base::JsonWriter out;
    std::vector<std::string> written;
    const auto write = [&](const TokenLogprob& entry) {
      std::string label = openai::token_label(tokenizer_, entry.token);
      // Two ids may have one text. A repeated key would hide the likelier.
      if (std::ranges::find(written, label) != written.end()) return;
      out.field(label, entry.logprob);
      written.push_back(std::move(label));
    };
    out.begin_object();
    for (const TokenLogprob& entry : score.top) write(entry);
    write({token, score.logprob});
    return out.end_object().text();
  }

  std::string logprobs_json(const std::vector<Entry>& entries) const {
    base::JsonWriter out;
    out.begin_object().key("tokens").begin_array();
    for (const Entry& entry : entries) out.value(openai::token_label(tokenizer_, entry.token));
    out.end_array().key("token_logprobs").begin_array();
    for (const Entry& entry : entries) entry.score ? out.value(entry.score->logprob) : out.null();
    out.end_array().key("top_logprobs").begin_array();
    for (const Entry& entry : entries) out.raw(entry.score ? top_json(entry.token, *entry.score) : "null");
    out.end_array().key("text_offset").begin_array();
    for (const Entry& entry : entries) out.value(entry.offset);
    return out.end_array().end_object().text();
  }

  const Tokenizer& tokenizer_;
  std::size_t candidates_;
  bool as_in_chat_;
  bool echo_;
  std::size_t start_characters_ = 0;
  std::map<std::size_t, Choice> unsent_;
};

/// The token before a new document, from which OpenAI starts where the prompt is null.
Prompt new_document(const Model& model) {
  const std::optional<Token> begin = model.tokenizer()->special().begin;
  if (!begin && model.end_tokens().empty()) refuse("prompt", "is required: the model has no token to start from");
  return {"", {begin ? *begin : model.end_tokens().front()}};
}

/// Text or ids, singly or in a list. All are checked now, before any part of an answer has gone out.
std::vector<Prompt> read_prompts(const ServedModel& served, const base::Json& value, std::size_t most) {
  if (value.is_null()) return {new_document(served.model)};
  const bool many = value.is_array() && value.size() > 0 && !value.at(0).is_number();
  if (many && value.size() > most) refuse("prompt", fmt::format("and n make more than {} choices", most_choices));
  std::vector<Prompt> prompts(many ? value.size() : 1);
  std::size_t spelled = 0;
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    const Input input = read_input(many ? value.at(i) : value);
    try {
      prompts[i].tokens = prompt_tokens(served.model, input);
      served.scheduler.check(prompts[i].tokens);
    } catch (const Error& error) {
      throw Error(error.kind(), many ? fmt::format("prompt {}: {}", i, error.what()) : error.what());
    }
    prompts[i].text = text_of(served.model, input, spelled);
  }
  return prompts;
}

void check_echo(const Request& request) {
  std::size_t echoed = 0;
  for (const Prompt& prompt : request.prompts) echoed += prompt.tokens.size();
  echoed *= request.decode.candidates * (request.decode.top_logprobs + 1);
  if (echoed > most_echoed) {
    refuse("echo", fmt::format("would list {} tokens and alternatives, and the limit is {}", echoed, most_echoed));
  }
}

}  // namespace

void answer_completion(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model(), read_keep_alive(fields));
  fields.set_option("max_tokens", "max_tokens", std::to_string(openai::default_completion_tokens));
  read_common_options(fields);
  Request request = fields.request();
  read_reply_start(fields, request);
  request.decode.token_healing = fields.get<bool>("token_healing").value_or(false);
  const bool echo = fields.get<bool>("echo").value_or(false);
  const std::optional<std::size_t> top = fields.count("logprobs", 0, most_top_logprobs);
  request.decode.logprobs = top.has_value();
  request.decode.top_logprobs = top.value_or(0);
  request.score_prompts = echo && top;
  auto responder = std::make_unique<CompletionResponder>(served, exchange, fields, request, echo);
  fields.allow_only("best_of", std::to_string(request.decode.candidates));
  fields.allow_only("suffix", R"("")");
  const base::Json prompt = fields.is_null("prompt") ? base::Json() : fields.require("prompt");
  fields.finish();

  const std::size_t most_prompts = most_choices / request.decode.candidates;
  request.prompts = reading("prompt", [&] { return read_prompts(served, prompt, most_prompts); });
  if (echo) check_echo(request);
  generate(served, exchange, std::move(request), std::move(responder));
}

}  // namespace dunnock::server
