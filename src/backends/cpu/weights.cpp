#include "backends/cpu/weights.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/pack.h"

namespace dunnock::cpu {
namespace {

using formats::TensorType;

// Each task fills about two huge pages, so that threads seldom wait for each other's page faults.
constexpr std::size_t task_bytes = std::size_t{4} << 20;
// So much of the file is read at once, and packed while it is in the cache.
constexpr std::size_t read_bytes = std::size_t{128} << 10;

struct PackTask {
  std::size_t matrix;
  std::size_t first_group;
  std::size_t groups;
};

}  // namespace

PackedMatrix packed_shape(const formats::Matrix& source, TensorType type) {
  return {type, source.rows, source.columns, group_rows * formats::stored_bytes(type, source.columns)};
}

void pack(const formats::Matrix& source, backends::Part part, const PackedMatrix& target, std::size_t first,
          std::size_t groups) {
  const formats::Matrix stored = source.transposed ? source.in_memory() : source;
  const std::size_t step =
      base::round_up(base::divide_up(read_bytes, formats::stored_bytes(source.type, source.columns)), group_rows);
  const std::size_t end = std::min(source.rows, (first + groups) * group_rows);
  for (std::size_t start = first * group_rows; start < end; start += step) {
    const formats::Matrix some =
        backends::convert_checked(stored.slice(start, std::min(step, end - start)), target.type, part);
    for (std::size_t row = 0; row < some.rows; row += group_rows) {
      pack_group(target.type, some.data + row * some.stride, some.stride, std::min(group_rows, some.rows - row),
                 some.columns, target.data + (start + row) / group_rows * target.group_bytes);
    }
  }
}

Weights::Weights(std::span<const backends::Weight> sources, base::ThreadPool& pool) {
  std::vector<PackTask> tasks;
  std::size_t aligned_bytes = 0;
  for (const auto& [linear, type, part] : sources) {
    // No matrix is written as BF16, and a transposed one has to be rewritten.
    const bool transposed = linear.weight.transposed;
    PackedMatrix target = packed_shape(linear.weight, transposed && type == TensorType::bf16 ? TensorType::f32 : type);
    if (!linear.bias.empty()) target.bias = linear.bias.data();
    const std::size_t share = transposed ? target.groups() : base::divide_up(task_bytes, target.group_bytes);
    for (std::size_t first = 0; first < target.groups(); first += share) {
      tasks.push_back({matrices.size(), first, std::min(share, target.groups() - first)});
    }
    matrices.push_back(target);
    bytes += target.bytes();
    aligned_bytes += base::round_up(target.bytes(), 64);
  }

  memory_ = base::Memory(aligned_bytes, base::Memory::Pages::huge);
  std::byte* next = memory_.data();
  for (PackedMatrix& matrix : matrices) matrix.data = std::exchange(next, next + base::round_up(matrix.bytes(), 64));
  // Neighbouring tasks share pages, so those that run at the same time are taken from far apart.
  const std::size_t stretch = base::divide_up(tasks.size(), pool.size());
  pool.run(stretch * pool.size(), [&](std::size_t task, std::size_t /*thread*/) {
    const std::size_t index = task % pool.size() * stretch + task / pool.size();
    if (index >= tasks.size()) return;
    const auto [matrix, first, groups] = tasks[index];
    pack(sources[matrix].linear.weight, sources[matrix].part, matrices[matrix], first, groups);
  });
}

}  // namespace dunnock::cpu
