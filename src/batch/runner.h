#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "dunnock/batch.h"
#include "dunnock/error.h"
#include "dunnock/scheduler.h"

// Keeps a scheduler full of requests that come from a list or a file.
namespace dunnock::batch {

/// One request, which hands its result to a callback.
class Work {
 public:
  explicit Work(MediaPrompt prompt) : prompt_(std::move(prompt)) {}
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  virtual ~Work() = default;

  const MediaPrompt& prompt() const { return prompt_; }

  /// Does all that needs no step of the model, and returns whether the request has ended. The first call submits it.
  virtual bool poll(Scheduler& scheduler) = 0;

  /// Whether the prompt is known to be in the cache before the request ends.
  virtual bool prefilled() const { return false; }

  /// Called in place of the result's callback if `poll` fails.
  std::function<void(const Error&)> on_error;

 private:
  MediaPrompt prompt_;
};

using OnReply = std::function<void(Reply)>;

/// Continues `prompt`, whose `plain` parts spell no control tokens. Each of the reply's messages is a candidate's text.
std::unique_ptr<Work> generate_work(const Model& model, const Input& prompt, std::span<const TextRange> plain,
                                    DecodeOptions options, OnReply on_reply);

/// `options` have been validated.
std::unique_ptr<Work> chat_work(const Model& model, const ChatTemplate& chat_template,
                                std::span<const Message> messages, const ChatOptions& chat,
                                const DecodeOptions& options, OnReply on_reply);

/// `decider` must outlive the work.
std::unique_ptr<Work> decide_work(const Decider& decider, std::span<const Message> messages,
                                  std::function<void(Decision)> on_decision);

/// Runs what `next` gives whenever there is room, until it gives null while nothing is running.
/// `after_poll` is called before each step of the model, and at the end.
void run_all(const Model& model, const ManyOptions& options, const std::function<std::unique_ptr<Work>()>& next,
             const std::function<void()>& after_poll);

}  // namespace dunnock::batch
