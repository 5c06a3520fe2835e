#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/shared/kv_cache.h"
#include "dunnock/executor.h"
#include "models/description.h"

namespace dunnock::backends {

/// What executors share: they check a batch, take pages for it, and grow its sequences only if all went well.
class PagedExecutor : public Executor {
 public:
  std::unique_ptr<Sequence> new_sequence() final { return std::make_unique<PagedSequence>(store_); }
  std::size_t state_bytes() const final { return store_->budget.used(); }
  void forward(std::span<Run> batch) final;

 protected:
  PagedExecutor(const models::Description& model, std::unique_ptr<PageMemory> memory, std::size_t state_budget);

  /// Runs a checked batch. Its sequences have pages for the new tokens, and do not count them yet.
  virtual void compute(std::span<Run> batch) = 0;

  const KvStore& store() const { return *store_; }
  static PagedSequence& sequence_of(const Run& run) { return static_cast<PagedSequence&>(*run.sequence); }

 private:
  void check(std::span<const Run> batch);
  void check(const Run& run) const;

  std::size_t vocabulary_;
  std::size_t width_;
  std::size_t positions_;  ///< 0 where the model has no table of them.
  std::shared_ptr<KvStore> store_;
  std::vector<const Sequence*> sequences_;
};

}  // namespace dunnock::backends
