#include "backends/cpu/weights.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/pack.h"
#include "backends/shared/outliers.h"

namespace dunnock::cpu {
namespace {

using formats::TensorType;

// Each task fills about two huge pages, so that threads seldom wait for each other's page faults.
constexpr std::size_t task_bytes = std::size_t{4} << 20;
// So much of the file is read at once, and packed while it is in the cache.
constexpr std::size_t read_bytes = std::size_t{128} << 10;

static_assert(outlier_count == backends::outlier_count);

struct PackTask {
  std::size_t matrix;
  std::size_t first_group;
  std::size_t groups;
};

std::vector<float> outlier_weights_of(const backends::Weight& source) {
  const formats::Matrix& weight = source.linear.weight;
  const std::vector<float>& bias = source.linear.bias;
  const std::size_t columns = 1 + source.outliers.size();
  std::vector<float> packed(base::round_up(weight.rows, group_rows) * columns);
  std::vector<float> rows(group_rows * weight.columns);
  for (std::size_t row = 0; row < weight.rows; ++row) {
    const std::size_t lane = row % group_rows;
    if (lane == 0) weight.read_rows(row, std::min(group_rows, weight.rows - row), rows.data());
    float* values = &packed[(row - lane) * columns + lane];
    *values = bias.empty() ? 0 : bias[row];
    for (const std::size_t column : source.outliers) *(values += group_rows) = rows[lane * weight.columns + column];
  }
  return packed;
}

}  // namespace

PackedMatrix packed_shape(const formats::Matrix& source, TensorType type) {
  return {type, source.rows, source.columns, packed_group_bytes(type, source.columns)};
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
  for (const auto& [linear, type, part, outliers] : sources) {
    // No matrix is written as BF16, and a transposed one has to be rewritten.
    const bool transposed = linear.weight.transposed;
    PackedMatrix target = packed_shape(linear.weight, transposed && type == TensorType::bf16 ? TensorType::f32 : type);
    if (!linear.bias.empty()) target.bias = linear.bias.data();
    target.input_bounds = linear.input_bounds;
    target.output_bounds = linear.output_bounds;
    if (target.quantized()) target.outliers = outliers;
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

  outlier_weights_.resize(matrices.size());
  pool.run(matrices.size(), [&](std::size_t matrix, std::size_t /*thread*/) {
    if (matrices[matrix].outliers.empty()) return;
    outlier_weights_[matrix] = outlier_weights_of(sources[matrix]);
    matrices[matrix].outlier_weights = outlier_weights_[matrix].data();
  });
}

}  // namespace dunnock::cpu
