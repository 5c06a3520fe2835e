#include "tasks/driver.h"

#include <cstring>
#include <optional>

#include "tasks/decode.h"

namespace dunnock::test {
namespace {

/// Beside so slow a step, the real time that a draft model takes counts for nothing.
constexpr double seconds_per_step = 1e6;

tasks::Runtime runtime_of(const Scripted& scripted) {
  return {.executor = scripted.executor.get(),
          .tokenizer = scripted.tokenizer,
          .end_tokens = scripted.model.end_tokens(),
          .context_limit = scripted.model.context_limit(),
          .chunk = 512};
}

/// A scripted sequence saves its tokens.
Tokens computed_tokens(const Sequence& sequence) {
  Tokens tokens(sequence.size());
  sequence.save([&](std::span<const std::byte> bytes) { std::memcpy(tokens.data(), bytes.data(), bytes.size()); });
  return tokens;
}

}  // namespace

Driven drive(const Scripted& model, const Tokens& prompt, const DecodeOptions& options, const Driving& driving) {
  const tasks::Runtime runtime = runtime_of(model);
  std::optional<tasks::DraftModel> draft;
  if (driving.draft != nullptr) draft.emplace(runtime_of(*driving.draft), runtime);
  Driven driven;
  tasks::Decode decode(runtime, prompt, options, [] { return false; }, draft ? &*draft : nullptr);
  decode.start({prompt, model.executor->new_sequence()});

  for (;;) {
    while (const std::optional<Piece> piece = decode.poll(true)) driven.pieces.push_back(*piece);
    if (decode.done()) break;
    std::vector<Run> runs;
    decode.plan(runtime.chunk, runs);
    std::size_t drafted = 0;
    for (const Run& run : runs) drafted += run.queries.back().index - run.queries.front().index;
    driven.drafts.push_back(drafted);
    model.executor->forward(runs);
    decode.computed(seconds_per_step *
                    (static_cast<double>(runs.size()) + driving.check_cost * static_cast<double>(drafted)));
  }

  static_cast<Generation&>(driven) = decode.result({});
  for (const tasks::Context& context : decode.take_contexts()) {
    driven.endings.push_back(context.tokens);
    EXPECT_EQ(joined(computed_tokens(*context.sequence), {context.tokens.back()}), context.tokens);
  }
  return driven;
}

}  // namespace dunnock::test
