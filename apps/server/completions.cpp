#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <future>
#include <system_error>

#include "completion_choice.h"
#include "dunnock/error.h"
#include "envelope.h"
#include "fields.h"
#include "inputs.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr Envelope::Kind kind = {"cmpl-", "text_completion", "text_completion"};
constexpr std::size_t default_max_tokens = 16;
constexpr std::size_t most_choices = 2048;
constexpr std::size_t most_echoed = std::size_t{1} << 22;  ///< Tokens and alternatives in one answer.
constexpr std::size_t most_lanes = 8;

struct Prompt {
  std::string text;
  std::vector<Token> tokens;
};

/// The token before a new document, from which OpenAI starts where the prompt is null.
Prompt new_document(const Model& model) {
  const std::optional<Token> begin = model.tokenizer()->special().begin;
  if (!begin && model.end_tokens().empty()) refuse("prompt", "is required: the model has no token to start from");
  return {"", {begin ? *begin : model.end_tokens().front()}};
}

/// Text or ids, singly or in a list. All are checked now, before any part of an answer has gone out.
std::vector<Prompt> read_prompts(const Service& service, const base::Json& value, std::size_t most) {
  if (value.is_null()) return {new_document(service.model)};
  const bool many = value.is_array() && value.size() > 0 && !value.at(0).is_number();
  if (many && value.size() > most) refuse("prompt", fmt::format("and n make more than {} choices", most_choices));
  std::vector<Prompt> prompts(many ? value.size() : 1);
  Speller speller(service.model);
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    const Input input = read_input(many ? value.at(i) : value);
    try {
      prompts[i].tokens = prompt_tokens(service.model, input);
      service.scheduler.check(prompts[i].tokens);
    } catch (const Error& error) {
      throw Error(error.kind(), many ? fmt::format("prompt {}: {}", i, error.what()) : error.what());
    }
    prompts[i].text = speller.text_of(input);
  }
  return prompts;
}

class Completion {
 public:
  Completion(Service& service, Exchange& exchange, Fields& fields)
      : service_(service),
        exchange_(exchange),
        options_(read_decode_options(fields, default_max_tokens)),
        envelope_(service, exchange, fields, kind, *options_.seed),
        echo_(fields.get<bool>("echo").value_or(false)) {
    const std::optional<std::size_t> top = fields.count("logprobs", 0, most_top_logprobs);
    options_.logprobs = top.has_value();
    options_.top_logprobs = top.value_or(0);
    fields.allow_only("best_of", std::to_string(options_.candidates));
    fields.allow_only("suffix", R"("")");
    const base::Json prompt = fields.is_null("prompt") ? base::Json() : fields.require("prompt");
    fields.finish();
    prompts_ = reading("prompt", [&] { return read_prompts(service, prompt, most_choices / options_.candidates); });

    std::size_t echoed = 0;
    for (const Prompt& one : prompts_) echoed += one.tokens.size() * options_.candidates * (options_.top_logprobs + 1);
    if (echo_ && echoed > most_echoed) {
      refuse("echo", fmt::format("would list {} tokens and alternatives, and the limit is {}", echoed, most_echoed));
    }
  }

  /// Prompts that generate go side by side, to share steps. Those that are only scored go in order, so that each finds
  /// the one before it in the cache.
  void answer() {
    const std::size_t lanes = options_.max_tokens > 1 ? std::min(prompts_.size(), most_lanes) : 1;
    {
      std::vector<std::future<void>> others;
      try {
        while (others.size() + 1 < lanes) others.push_back(std::async(std::launch::async, [this] { run_lane(); }));
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): with fewer threads it only takes longer.
      }
      run_lane();
    }
    if (error_) std::rethrow_exception(error_);
    envelope_.finish(usage_);
  }

 private:
  void run_lane() {
    try {
      for (std::size_t index = next_++; index < prompts_.size(); index = next_++) complete(index);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void complete(std::size_t prompt_index) {
    const Prompt& prompt = prompts_[prompt_index];
    std::vector choices(options_.candidates, CompletionChoice(service_.model, prompt.text, options_.logprobs));
    GenerateRequest request = {.prompt = prompt.tokens, .decode = options_};
    if (echo_ && options_.logprobs) request.score_prompt = options_.top_logprobs;
    if (echo_) {
      request.on_prompt = [&](std::span<const PromptScore> scores) {
        for (CompletionChoice& choice : choices) choice.echo(prompt.text, prompt.tokens, scores);
      };
    }
    request.on_piece = [&](const Piece& piece) {
      CompletionChoice& choice = choices[piece.candidate];
      choice.add(piece);
      const std::size_t index = prompt_index * choices.size() + piece.candidate;
      if (envelope_.streaming() || piece.finish_reason) envelope_.add(index, choice.take(index));
    };
    request.cancelled = [this] { return failed_ || exchange_.cancelled(); };
    const Usage usage = service_.generate(std::move(request));
    const std::lock_guard lock(usage_mutex_);
    usage_.add(usage);
  }

  Service& service_;
  Exchange& exchange_;
  DecodeOptions options_;
  Envelope envelope_;
  bool echo_;
  std::vector<Prompt> prompts_;

  std::atomic<std::size_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;  ///< Of the lane that failed first.
  std::mutex usage_mutex_;
  Usage usage_;
};

}  // namespace

void answer_completion(Service& service, Exchange& exchange) {
  Fields fields(exchange.request());
  Completion(service, exchange, fields).answer();
}

}  // namespace dunnock::server
