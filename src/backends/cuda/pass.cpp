#include "backends/cuda/pass.h"

#include <algorithm>
#include <type_traits>

#include "dunnock/error.h"

namespace dunnock::cuda {
namespace {

// Passes this small come again and again, and launching their kernels one by one would take longer than running them.
constexpr int max_graph_slots = 64;
constexpr std::size_t max_graphs = 256;

}  // namespace

void Pass::run(std::span<const backends::Slot> slots) {
  residual_.host.resize(slots.size() * width_);
  for (std::size_t i = 0; i < slots.size(); ++i) embed_->apply(slots[i], &residual_.host[i * width_]);
  residual_.upload(stream_);
  upload_slots(slots);
  split_ = slots_.size() <= max_graph_slots &&
           std::ranges::any_of(slots_.host, [](const Slot& slot) { return slot.position >= segment_positions; });
  if (slots_.size() > max_graph_slots) {
    queue_layers();
  } else {
    queue_layers_as_graph();
  }
  answer_queries();
}

backends::Fault Pass::finish() {
  backends::Fault fault;
  fault_staging_.download(stream_, &fault, fault_.data(), sizeof fault);
  if (fault.kind != backends::Fault::Kind::none) clear_fault();
  return fault;
}

void Pass::clear_fault() {
  const backends::Fault none;
  fault_staging_.upload(stream_, fault_.data(), &none, sizeof none);
}

void Pass::upload_slots(std::span<const backends::Slot> slots) {
  slots_.host.clear();
  tiles_.host.clear();
  pages_.host.clear();
  queries_.clear();
  queried_slots_.host.clear();
  std::vector<std::size_t> table_starts;
  for (std::size_t first = 0, end = 0; first < slots.size(); first = end) {
    const backends::PagedSequence* sequence = slots[first].sequence;
    const std::size_t first_page = store_.first_visible(slots[first].position) / page_tokens;
    for (; end < slots.size() && slots[end].sequence == sequence; ++end) {
      slots_.host.push_back(
          {.first_page = static_cast<int>(first_page), .position = static_cast<int>(slots[end].position)});
      table_starts.push_back(pages_.host.size());
      for (Query& query : slots[end].queries) queries_.push_back(&query);
      queried_slots_.host.resize(queries_.size(), static_cast<int>(end));
    }
    for (std::size_t page = first_page; page <= slots[end - 1].position / page_tokens; ++page) {
      for (const backends::PageTable& table : sequence->tables()) pages_.host.push_back(table.values(page));
    }
    const int queries = static_cast<int>(end - first) * gqa_ratio_;
    for (int query = 0; query < queries; query += group_rows) {
      tiles_.host.push_back({static_cast<int>(first), query, std::min(group_rows, queries - query)});
    }
  }
  Half* const* pages = pages_.upload(stream_);
  for (std::size_t i = 0; i < slots.size(); ++i) slots_.host[i].pages = pages + table_starts[i];
  slots_.upload(stream_);
  tiles_.upload(stream_);
  queried_slots_.upload(stream_);
}

void Pass::queue_layers() {
  const auto queue = [this]<class Work>(Work& work) {
    if constexpr (std::is_same_v<Work, Attention>) {
      work.tile_count = tiles_.size();
      work.split = split_ && work.tile_count * work.heads.kv_count <= max_split_blocks;
    } else {
      work.tokens = slots_.size();
    }
    launch(stream_, work);
  };
  for (auto& work : launches_) std::visit(queue, work);
}

void Pass::queue_layers_as_graph() {
  const std::tuple shape = {slots_.size(), tiles_.size(), split_};
  if (!graphs_.contains(shape)) {
    if (graphs_.size() == max_graphs) graphs_.clear();
    try {
      graphs_.emplace(shape, stream_.record([this] { queue_layers(); }));
    } catch (const Error&) {
      // Another library that waits for the whole device spoils a recording. A real fault comes up again here.
      queue_layers();
      return;
    }
  }
  graphs_.at(shape)();
}

void Pass::answer_queries() {
  for (std::size_t first = 0; first < queries_.size(); first += Answerer::max_queries) {
    const std::size_t count = std::min(Answerer::max_queries, queries_.size() - first);
    head_input_.tokens = head_.tokens = static_cast<int>(count);
    head_input_.rows = queried_slots_.device.data() + first;
    launch(stream_, head_input_);
    launch(stream_, head_);
    answerer_.answer(std::span(queries_).subspan(first, count), head_.floats, head_.stride);
  }
}

}  // namespace dunnock::cuda
