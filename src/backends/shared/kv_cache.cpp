#include "backends/shared/kv_cache.h"

#include <algorithm>
#include <utility>

namespace dunnock::backends {
namespace {

// A window keeps this many positions more than it needs, so that a short rewind costs no replay.
constexpr std::size_t rewind_margin = 256;

}  // namespace

KvStore::KvStore(const models::Description& model, std::unique_ptr<PageMemory> page_memory, std::size_t byte_limit)
    : memory(std::move(page_memory)), budget(byte_limit) {
  std::size_t state_floats = 0;
  for (const models::Layer& layer : model.layers) {
    if (!std::holds_alternative<models::Attention>(layer.mixer)) {
      layers.push_back({.first_state = state_floats});
      state_floats += memory->state_floats(layer.mixer);
      continue;
    }
    const auto& attention = std::get<models::Attention>(layer.mixer);
    if (attention.kv_source) {
      layers.push_back(layers.at(*attention.kv_source));
      continue;
    }
    const std::size_t width = memory->padded_width(attention.head_width);
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& other) {
      return other.window == attention.window && other.padded_width == width;
    });
    if (group == groups.end()) group = groups.insert(group, {attention.window, width, memory->head_values(width)});
    layers.push_back({static_cast<std::size_t>(group - groups.begin()), group->heads});
    group->heads += attention.kv_heads;
  }
  for (const Group& group : groups) pools.emplace_back(*memory, budget, group.page_values() * sizeof(Half));
  if (state_floats == 0) return;
  states.emplace(*memory, budget, state_floats * sizeof(float));
  first_state = base::Memory(states->page_bytes());
}

std::size_t KvStore::first_visible(std::size_t position) const {
  std::size_t first = position;
  for (const Group& group : groups) first = std::min(first, group.first_visible(position));
  return first;
}

std::size_t KvStore::fork_bytes() const {
  std::size_t bytes = states ? states->page_bytes() : 0;
  for (const PagePool& pool : pools) bytes += pool.page_bytes();
  return bytes;
}

PagedSequence::PagedSequence(std::shared_ptr<KvStore> store)
    : store_(std::move(store)), tables_(store_->groups.size()) {}

void PagedSequence::truncate(std::size_t size) noexcept {
  size_ = std::min(size_, size);
  if (store_->states) size_ = snapshots_.truncate(size_);
  for (std::size_t group = 0; group < tables_.size(); ++group) {
    const std::size_t first = store_->groups[group].first_visible(size_) / page_tokens;
    if (first * page_tokens < size_ && first < tables_[group].first) size_ = 0;
  }
  snapshots_.truncate(size_);
  const std::size_t end = base::divide_up(size_, page_tokens);
  for (PageTable& table : tables_) {
    table.first = std::min(table.first, end);
    while (table.end() > end) table.pages.pop_back();
  }
}

void PagedSequence::reserve(const Run& run) {
  const std::size_t count = run.tokens.size();
  if (store_->states) snapshots_.reserve(*store_->states, size_, run);
  for (std::size_t group = 0; group < tables_.size(); ++group) {
    PageTable& table = tables_[group];
    if (size_ % page_tokens != 0 && table.pages.back().shared()) {
      Page own(store_->pools[group]);
      store_->memory->copy(own.values(), table.pages.back().values(), store_->pools[group].page_bytes());
      table.pages.back() = std::move(own);
    }
    while (table.end() * page_tokens < size_ + count) table.pages.emplace_back(store_->pools[group]);
  }
}

float* PagedSequence::state(std::size_t size) const {
  return size == 0 || !store_->states ? reinterpret_cast<float*>(store_->first_state.data()) : snapshots_.state(size);
}

void PagedSequence::grow(std::size_t count) noexcept {
  if (store_->states && count > 0) snapshots_.thin(size_, store_->states->page_bytes());
  size_ += count;
  for (std::size_t group = 0; group < tables_.size(); ++group) {
    const std::size_t needed = store_->groups[group].first_visible(size_ - std::min(size_, rewind_margin));
    PageTable& table = tables_[group];
    if (needed / page_tokens <= table.first) continue;
    table.pages.erase(table.pages.begin(),
                      table.pages.begin() + static_cast<std::ptrdiff_t>(needed / page_tokens - table.first));
    table.first = needed / page_tokens;
  }
}

Half* PagedSequence::head_page(std::size_t layer, std::size_t head, std::size_t index) const {
  const auto [group, first_head, first_state] = store_->layers[layer];
  Half* values = tables_[group].values(index);
  return values == nullptr ? nullptr : values + (first_head + head) * store_->groups[group].head_values;
}

// Saved are, group by group, the pages from the first that the next token sees. Unused positions are zeros. The
// recurrent state follows.
void PagedSequence::save(const Writer& write) const {
  for (std::size_t group = 0; group < tables_.size(); ++group) {
    const KvStore::Group& shape = store_->groups[group];
    for (std::size_t page = shape.first_visible(size_) / page_tokens; page < tables_[group].end(); ++page) {
      std::vector<Half> values(shape.page_values());
      store_->memory->copy(values.data(), tables_[group].values(page), values.size() * sizeof(Half));
      for (std::size_t i = 0; i < values.size(); i += shape.head_values) {
        store_->memory->clear_positions(&values[i], shape.padded_width, size_ - page * page_tokens);
      }
      write(std::as_bytes(std::span(values)));
    }
  }
  if (store_->states && size_ > 0)
    write({reinterpret_cast<const std::byte*>(state(size_)), store_->states->page_bytes()});
}

void PagedSequence::load(std::size_t size, const Reader& read) {
  std::vector<PageTable> tables(tables_.size());
  for (std::size_t group = 0; group < tables.size(); ++group) {
    const KvStore::Group& shape = store_->groups[group];
    tables[group].first = shape.first_visible(size) / page_tokens;
    while (tables[group].end() * page_tokens < size) {
      const Page& page = tables[group].pages.emplace_back(store_->pools[group]);
      std::vector<std::byte> bytes(store_->pools[group].page_bytes());
      read(bytes);
      store_->memory->copy(page.values(), bytes.data(), bytes.size());
    }
  }
  if (store_->states && size > 0) {
    Page state(*store_->states);
    read({reinterpret_cast<std::byte*>(state.floats()), store_->states->page_bytes()});
    snapshots_ = Snapshots(size, std::move(state));
  }
  tables_ = std::move(tables);
  size_ = size;
}

}  // namespace dunnock::backends
