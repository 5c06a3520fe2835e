#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/shared/kv_cache.h"
#include "backends/shared/program.h"
#include "dunnock/executor.h"

namespace dunnock::backends {

/// What executors share: they lower the model, check a batch, take pages for it, and grow its sequences only if all
/// went well.
class PagedExecutor : public Executor {
 public:
  const ExecutorInfo& info() const final { return info_; }
  std::unique_ptr<Sequence> new_sequence() final { return std::make_unique<PagedSequence>(store_); }
  std::size_t state_bytes() const final { return store_->budget.used(); }
  void forward(std::span<Run> batch) final;

 protected:
  PagedExecutor(const models::Description& model, const Options& options, std::unique_ptr<PageMemory> memory);

  /// Runs the tokens of a checked batch. Their sequences have pages for them, and do not count them yet. A
  /// bidirectional model's have none, and each of its texts starts at position 0.
  virtual void compute(std::span<const Slot> slots) = 0;

  const Program& program() const { return program_; }
  const KvStore& store() const { return *store_; }

  ExecutorInfo info_;  ///< What follows from the model alone is filled in.

 private:
  void check(std::span<const Run> batch);
  void check(const Run& run) const;
  void check_queries(const Run& run) const;
  void add_slots(const Run& run);

  Program program_;
  std::shared_ptr<KvStore> store_;
  std::vector<const Sequence*> sequences_;
  std::vector<Slot> slots_;
};

}  // namespace dunnock::backends
