// The forms that take a list.

#include <string_view>
#include <utility>

#include "base/fail.h"
#include "batch/runner.h"
#include "dunnock/batch.h"
#include "dunnock/option_table.h"
#include "tasks/runtime.h"

namespace dunnock {
namespace {

/// `start(index, on_result)` gives the work of an input. It is first called for each only to check the prompt.
template <class Result, class Start>
std::vector<Result> run_list(const Model& model, std::string_view noun, std::size_t size, const ManyOptions& many,
                             const Start& start) {
  const auto blame = [noun](std::size_t index, const Error& error) {
    fail(error.kind(), "{} {}: {}", noun, index, error.what());
  };
  std::size_t done = 0;
  const auto report = [&] {
    if (many.progress) many.progress(done, size);
  };

  const Scheduler checker(model);
  for (std::size_t i = 0; i < size; ++i) {
    try {
      const MediaPrompt prompt = start(i, [](const Result& /*result*/) {})->prompt();
      checker.check(prompt.tokens, prompt.media);
    } catch (const Error& error) {
      blame(i, error);
    }
    tasks::check_cancel(many.cancel, "the batch");
    report();
  }

  std::vector<Result> results(size);
  std::size_t started = 0;
  const auto next = [&]() -> std::unique_ptr<batch::Work> {
    if (started == size) return nullptr;
    const std::size_t index = started++;
    std::unique_ptr<batch::Work> work = start(index, [&results, &done, index](Result result) {
      results[index] = std::move(result);
      ++done;
    });
    work->on_error = [blame, index](const Error& error) { blame(index, error); };
    return work;
  };
  batch::run_all(model, many, next, report);
  return results;
}

}  // namespace

std::vector<Generation> generate_many(const Model& model, std::span<const Input> prompts, const DecodeOptions& options,
                                      const ManyOptions& many) {
  validate(options);
  const auto start = [&](std::size_t index, auto on_result) {
    return batch::generate_work(model, prompts[index], {}, options,
                                [on_result](Reply&& reply) { on_result(std::move(reply.generation)); });
  };
  return run_list<Generation>(model, "prompt", prompts.size(), many, start);
}

std::vector<Reply> chat_many(const Model& model, const ChatTemplate& chat_template,
                             std::span<const std::vector<Message>> conversations, const ChatOptions& chat,
                             const DecodeOptions& options, const ManyOptions& many) {
  validate(options);
  const auto start = [&](std::size_t index, auto on_result) {
    return batch::chat_work(model, chat_template, conversations[index], chat, options, on_result);
  };
  return run_list<Reply>(model, "conversation", conversations.size(), many, start);
}

std::vector<Decision> decide_many(const Model& model, const Decider& decider,
                                  std::span<const std::vector<Message>> conversations, const ManyOptions& many) {
  const auto start = [&](std::size_t index, auto on_result) {
    return batch::decide_work(decider, conversations[index], on_result);
  };
  return run_list<Decision>(model, "question", conversations.size(), many, start);
}

}  // namespace dunnock
