#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/session.h"
#include "session/queue.h"
#include "tasks/context.h"
#include "tasks/draft_model.h"
#include "tasks/prefill.h"
#include "tasks/runtime.h"

namespace dunnock {

struct Model::State {
  explicit State(ModelParts model_parts);
  State(const State&) = default;  ///< The copy shares the queue.
  State& operator=(const State&) = delete;

  /// Checks the settings for embedding and reranking, and gives them their lengths.
  void settle_purpose();
  /// Throws an error that says what the model is for. `action` is what it cannot do.
  [[noreturn]] void refuse(std::string_view action) const;
  void require_generation() const;

  ModelParts parts;
  std::shared_ptr<session::Queue> shared_queue = std::make_shared<session::Queue>(parts.executor);
  session::Queue& queue = *shared_queue;
  tasks::Runtime runtime;  ///< Its executor is the queue.
};

struct Session::State {
  /// The draft model of the last decode that had one. Its KV cache serves the next turn too.
  struct Draft {
    Model model;
    tasks::DraftModel follower;
  };

  class Decoding;

  State(Model owner, const SessionOptions& options);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  /// Waits for an asynchronous prefill, and throws its error.
  void wait();

  /// Starts a call: waits, and returns the test of whether the call has been cancelled since.
  tasks::Cancelled begin_call(CancelFlag flag);

  /// Waits, and throws if a stream is open.
  void begin_change();

  /// The ids of a text that is to follow the context.
  MediaPrompt tokenize(std::string_view text, std::span<const Attachment> media, const PrefillOptions& options) const;
  MediaPrompt tokenize(const Input& input, const PrefillOptions& options) const;

  /// A prefill of `input` on a fork of the context.
  std::unique_ptr<tasks::Prefill> start_prefill(const MediaPrompt& input, const PrefillOptions& options,
                                                tasks::Cancelled cancelled) const;
  void prefill(const MediaPrompt& input, const PrefillOptions& options, const tasks::Cancelled& cancelled);
  tasks::DraftModel* follower_of(const Model* draft_model);

  Model model;
  tasks::Runtime runtime;
  tasks::Context context;
  std::vector<tasks::Context> endings;  ///< Of the last decode's candidates, until the session changes.
  /// Those from before the last rewind that dropped any, until the session next grows. A chat often puts them back
  /// at another place.
  tasks::Encodings rewound;
  std::optional<Draft> draft;
  Timing prefilled;  ///< Since the last decode.
  std::atomic<std::uint32_t> cancel_count = 0;
  std::future<void> prefilling;
  bool streaming = false;
};

}  // namespace dunnock
