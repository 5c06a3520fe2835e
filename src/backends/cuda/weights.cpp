#include "backends/cuda/weights.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backends/cuda/pack.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace dunnock::cuda {

using backends::Weight;

std::vector<Matrix> Weights::joined(backends::WeightRange range, std::size_t multiple) {
  std::vector<Matrix> matrices;
  std::vector<Row> rows;
  for (const Weight& weight : sources_.subspan(range.first, range.count)) {
    if (!rows.empty() && coding_of(rows[0].type) != coding_of(weight.type))
      matrices.push_back(matrix(std::exchange(rows, {})));
    for (std::size_t i = 0; i < base::round_up(weight.linear.weight.rows, multiple); ++i)
      rows.push_back({&weight, i, weight.type});
  }
  matrices.push_back(matrix(rows));
  return matrices;
}

// A gate and its row meet in one lane, so they need one coding. Any two can be decoded to floats.
Matrix Weights::gated(backends::WeightRange range) {
  const Weight& gate = sources_[range.first];
  const Weight& up = sources_[range.first + 1];
  const bool alike = coding_of(gate.type) == coding_of(up.type);
  std::vector<Row> rows;
  for (std::size_t i = 0; i < 2 * base::round_up(up.linear.weight.rows, step_columns); ++i) {
    const Weight& weight = i % group_rows < 8 ? gate : up;
    rows.push_back({&weight, i / group_rows * 8 + i % 8, alike ? weight.type : formats::TensorType::f32});
  }
  return matrix(rows);
}

Matrix Weights::matrix(const std::vector<Row>& rows) {
  const std::size_t groups = rows.size() / group_rows;
  const std::size_t steps = base::divide_up(rows[0].weight->linear.weight.columns, step_columns);
  const std::size_t group_bytes = steps * coding_of(rows[0].type).step_bytes();
  std::byte* target = memory_.emplace_back(allocate(groups * group_bytes)).get();
  matrix_bytes_ += groups * group_bytes;

  std::map<const Weight*, formats::Matrix> stored;
  std::vector<float> bias;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    // Only towers have bounds, and they run on the CPU.
    const auto& [matrix, source_bias, input_bounds, output_bounds] = rows[i].weight->linear;
    // Each row of a transposed matrix is spread over all of its bytes, so those are read once.
    if (rows[i].index == 0) {
      const formats::Matrix source = rows[i].weight->source();
      stored[rows[i].weight] = matrix.transposed ? source.in_memory() : source;
    }
    if (rows[i].index >= source_bias.size()) continue;
    bias.resize(rows.size());
    bias[i] = source_bias[rows[i].index];
  }

  constexpr std::size_t slab_bytes = std::size_t{64} << 20;  // So much goes through the host's memory at a time.
  const std::size_t slab_groups = base::divide_up(slab_bytes, group_bytes);
  base::ThreadPool pool(threads_);
  for (std::size_t first = 0; first < groups; first += slab_groups) {
    std::vector<std::byte> slab(std::min(slab_groups, groups - first) * group_bytes);
    pool.run(slab.size() / group_bytes, [&](std::size_t group, std::size_t /*thread*/) {
      for (int i = 0; i < group_rows; ++i) {
        const auto& [weight, index, type] = rows[(first + group) * group_rows + i];
        const formats::Matrix& source = stored.at(weight);
        if (index >= source.rows) continue;
        pack_row(backends::convert_checked(source.slice(index, 1), type, weight->part), i, &slab[group * group_bytes]);
      }
    });
    transfer(target + first * group_bytes, slab.data(), slab.size());
  }
  return {rows[0].type, static_cast<int>(groups), static_cast<int>(steps), target, floats(bias)};
}

Norm Weights::norm(const models::Norm* norm) {
  if (norm == nullptr) return {};
  const auto& [kind, weight, bias, epsilon] = *norm;
  return {floats(weight), floats(bias), kind == models::Norm::Kind::layer, epsilon};
}

Rope Weights::rope(const std::optional<models::Rope>& rope) {
  if (!rope) return {};
  const auto& [pairing, frequencies, scale, axes] = *rope;  // For text, all axes have the same position.
  return {floats(frequencies), static_cast<int>(frequencies.size()), pairing == models::Rope::Pairing::adjacent, scale};
}

const float* Weights::floats(const std::vector<float>& values) {
  if (values.empty()) return nullptr;
  std::byte* target = memory_.emplace_back(allocate(values.size() * sizeof(float))).get();
  transfer(target, values.data(), values.size() * sizeof(float));
  return reinterpret_cast<const float*>(target);
}

}  // namespace dunnock::cuda
