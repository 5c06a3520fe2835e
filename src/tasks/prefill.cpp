#include "tasks/prefill.h"

#include <algorithm>

#include "base/fail.h"

namespace dunnock::tasks {

bool catch_up(const Runtime& runtime, Context& context, const Cancelled& cancelled,
              const std::function<void()>& after_chunk) {
  while (!cancelled()) {
    const std::span<const Token> backlog = context.backlog();
    if (backlog.size() <= 1) return true;
    Run run = {context.sequence.get(), backlog.first(std::min(backlog.size() - 1, runtime.chunk))};
    runtime.executor->forward({&run, 1});
    if (after_chunk) after_chunk();
  }
  return false;
}

Context prefill(const Runtime& runtime, const Context& context, std::span<const Token> tokens, const Progress& progress,
                const Cancelled& cancelled) {
  if (tokens.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (context.size() + tokens.size() >= runtime.context_limit) {
    fail(ErrorKind::context_overflow,
         "the prompt's {} tokens and the {} already in the session leave no room in the context limit of {}",
         tokens.size(), context.size(), runtime.context_limit);
  }
  runtime.check_tokens(tokens, "the prompt");

  Context longer = context.fork();
  longer.append(tokens);
  const auto report = [&] {
    const std::size_t left = longer.backlog().size();
    if (progress && left > 1) progress(tokens.size() - std::min(left, tokens.size()), tokens.size());
  };
  if (!catch_up(runtime, longer, cancelled, report)) fail(ErrorKind::cancelled, "the prefill was cancelled");
  if (progress) progress(tokens.size(), tokens.size());
  return longer;
}

}  // namespace dunnock::tasks
