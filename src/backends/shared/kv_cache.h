#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backends/shared/page_memory.h"
#include "backends/shared/page_shape.h"
#include "backends/shared/pages.h"
#include "backends/shared/snapshots.h"
#include "base/memory.h"
#include "dunnock/adapter.h"
#include "dunnock/executor.h"
#include "models/description.h"

namespace dunnock::backends {

/// Where each layer keeps its keys and values. Layers with the same window and head width form a group, and a page
/// holds 64 positions of every head of one group. The recurrent layers together have one page for their state.
struct KvStore {
  struct Group {
    std::size_t window = 0;
    std::size_t padded_width = 0;
    std::size_t head_values = 0;  ///< See `PageMemory`.
    std::size_t heads = 0;        ///< Of all its layers together.

    std::size_t page_values() const { return heads * head_values; }

    /// The first position that the token at `position` sees.
    std::size_t first_visible(std::size_t position) const {
      return window != 0 && position >= window ? position + 1 - window : 0;
    }
  };

  struct Layer {
    std::size_t group = 0;
    std::size_t first_head = 0;
    std::size_t first_state = 0;  ///< In place of those, for a recurrent layer.
  };

  KvStore(const models::Description& model, std::unique_ptr<PageMemory> page_memory, std::size_t byte_limit);

  /// The first position that any layer sees from `position`.
  std::size_t first_visible(std::size_t position) const;

  /// One page of each kind.
  std::size_t fork_bytes() const;

  std::unique_ptr<PageMemory> memory;
  std::vector<Group> groups;
  std::vector<Layer> layers;
  PageBudget budget;
  std::deque<PagePool> pools;  ///< One for each group.
  std::optional<PagePool> states;
  base::Memory first_state;  ///< Zeros.
};

class PagedSequence final : public Sequence {
 public:
  explicit PagedSequence(std::shared_ptr<KvStore> store);

  std::size_t size() const override { return size_; }
  std::unique_ptr<Sequence> fork() const override { return std::make_unique<PagedSequence>(*this); }
  void truncate(std::size_t size) noexcept override;
  void save(const Writer& write) const override;
  void load(std::size_t size, const Reader& read) override;

  const KvStore& store() const { return *store_; }

  /// The executor's own kind, or null. Forks keep it.
  const Adapter* adapter() const { return adapter_.get(); }
  void set_adapter(std::shared_ptr<const Adapter> adapter) { adapter_ = std::move(adapter); }

  /// Takes pages of its own for the run's tokens. `truncate(size())` gives them back.
  void reserve(const Run& run);

  /// The recurrent state of the first `size` tokens, or where it is written on the way to the next that is kept. Null
  /// without recurrent layers.
  float* state(std::size_t size) const;

  /// Counts tokens that have been written, and releases what the windows have left well behind.
  void grow(std::size_t count) noexcept;

  /// One for each group.
  const std::vector<PageTable>& tables() const { return tables_; }

  /// One head's part of a page. Null if the sequence lacks that page.
  Half* head_page(std::size_t layer, std::size_t head, std::size_t index) const;

 private:
  std::shared_ptr<KvStore> store_;  // Before the pages, which refer to its pools.
  std::shared_ptr<const Adapter> adapter_;
  std::vector<PageTable> tables_;
  Snapshots snapshots_;
  std::size_t size_ = 0;
};

/// One token on its way through the model. A sequence's slots stand together, in ascending order of position.
struct Slot {
  PagedSequence* sequence = nullptr;
  std::size_t position = 0;
  Token token = 0;
  const float* embedding = nullptr;  ///< Given in place of the token's own.
  std::span<Query> queries = {};
  /// The state of the recurrent layers before this token, and where that after it goes. They may be the same.
  const float* state_before = nullptr;
  float* state_after = nullptr;
  std::uint8_t type = 0;
  Query* pooled_by = nullptr;                      ///< The query whose mean includes this token's hidden state.
  std::optional<RopePosition> rope_position = {};  ///< Where that is not `position`.
  const MediaBlock* block = nullptr;               ///< Set for a placeholder, whose whole row starts at `embedding`.

  bool is_queried() const { return !queries.empty() || pooled_by != nullptr; }

  /// The position after the last that it sees, in a layer with or without a window.
  std::size_t visible_end(bool in_window) const {
    if (block == nullptr || block->attention == MediaAttention::causal) return position + 1;
    return in_window || block->attention == MediaAttention::bidirectional ? block->end() : position + 1;
  }

  /// Whether the token before it sees it in some layer, so that they belong in one pass.
  bool is_seen_early() const {
    return block != nullptr && block->attention != MediaAttention::causal && position > block->begin;
  }
};

}  // namespace dunnock::backends
