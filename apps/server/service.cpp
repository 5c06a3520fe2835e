#include "service.h"

#include <ctime>
#include <utility>

#include "dunnock/conversation.h"
#include "dunnock/error.h"

namespace dunnock::server {
namespace {

std::optional<ChatTemplate> load_template(const Model& model, const Options& options, bool with_tools) {
  if (options.template_source) return ChatTemplate(*options.template_source, model.chat_sources().special_tokens);
  try {
    return chat_template(model, with_tools);
  } catch (const Error&) {
    return std::nullopt;  // The other routes still work, and a chat request gets this error.
  }
}

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

}  // namespace

Service::Service(Model served, const Options& settings)
    : model(std::move(served)),
      options(settings),
      name(options.name.value_or(model.name())),
      started(std::time(nullptr)),
      scheduler(model, options.scheduler),
      templates_{load_template(model, options, false), load_template(model, options, true)} {
  if (!model.tokenizer()) throw Error(ErrorKind::unsupported, model.name() + " has no tokenizer, which a server needs");
  // A draft model with another vocabulary is refused now, and not at every request.
  if (options.draft) scheduler.generate({.prompt = {0}, .decode = {.max_tokens = 0, .draft = &*options.draft}});
}

ChatTemplate Service::chat_template(bool with_tools) const {
  const std::optional<ChatTemplate>& loaded = templates_[with_tools ? 1 : 0];
  return loaded ? *loaded : dunnock::chat_template(model, with_tools);
}

Usage Service::generate(GenerateRequest request) {
  const Clock::time_point start = Clock::now();
  const PieceCallback on_piece = std::move(request.on_piece);
  // The draft model has to read the whole prompt, which one token cannot repay.
  if (options.draft && request.decode.max_tokens > 1) request.decode.draft = &*options.draft;
  bool first = true;
  request.on_piece = [&](const Piece& piece) {
    if (std::exchange(first, false)) metrics.time_first_piece(seconds_since(start));
    on_piece(piece);
  };
  const Served<Generation> served = scheduler.generate(request);
  const Usage usage = {request.prompt.size(), served.cached_tokens, served.result.timing.decode_tokens};
  metrics.count_usage(usage);
  metrics.time_request(seconds_since(start));
  return usage;
}

std::vector<Score> Service::score(std::span<const Token> prompt, const std::vector<Input>& targets,
                                  const ScoreOptions& score_options, const CancelCheck& cancelled) {
  const Clock::time_point start = Clock::now();
  Served<std::vector<Score>> served = scheduler.score(prompt, targets, score_options, cancelled);
  metrics.count_usage({prompt.size(), served.cached_tokens});
  metrics.time_request(seconds_since(start));
  return std::move(served.result);
}

}  // namespace dunnock::server
