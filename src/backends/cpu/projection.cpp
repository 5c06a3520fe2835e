#include "backends/cpu/projection.h"

#include <algorithm>

#include "backends/cpu/cpu.h"
#include "backends/cpu/low_rank.h"

namespace dunnock::cpu {
namespace {

/// A product's tasks. Neighbours share their weights.
struct Split {
  Cut groups;
  Cut tokens;

  std::size_t tasks() const { return groups.parts * tokens.parts; }
  Span groups_of(std::size_t task) const { return groups[task / tokens.parts]; }
  Span tokens_of(std::size_t task) const { return tokens[task % tokens.parts]; }
};

/// Few tokens want long stretches of memory to stream. Many want their sums to stay in the cache, and tasks small
/// enough to end together. Where the rows give too few of those, the tokens are cut as well.
Split split(const Machine& machine, std::size_t groups, std::size_t bytes, std::size_t tokens) {
  constexpr std::size_t least_tokens = 48;  // Each task decodes its weights anew.
  const std::size_t threads = machine.pool.size();
  // The sums of 16 groups for a whole pass take 256 kB.
  const bool small_cache = machine.core_cache_bytes != 0 && machine.core_cache_bytes < (std::size_t{512} << 10);
  const std::size_t cached_groups = small_cache ? 8 : 16;
  const bool few = tokens <= 2 * spare_tokens;
  const std::size_t unit = few ? block_columns / group_rows : tile_groups;
  const std::size_t tasks_each = few ? std::clamp<std::size_t>(bytes / (threads * machine.streaming.task_bytes), 1, 32)
                                     : std::max<std::size_t>(4, base::divide_up(groups, threads * cached_groups));
  const std::size_t group_parts = std::min(base::divide_up(groups, unit), tasks_each * threads);
  const std::size_t token_parts =
      threads == 1 ? 1 : std::min(tasks_each * threads / group_parts, tokens / least_tokens);
  return {{groups, unit, group_parts}, {tokens, tile_tokens, std::max<std::size_t>(token_parts, 1)}};
}

}  // namespace

void multiply(const Machine& machine, const PackedMatrix& matrix, Span groups, const Activations& given, Span tokens,
              float* output, std::size_t output_stride) {
  const Activations& input = given.as_read_by(matrix);
  const bool quantized = matrix.quantized();
  const std::size_t count = tokens.end - tokens.begin;
  for (std::size_t first = groups.begin, some = 0; first < groups.end; first += some) {
    some = std::min(groups_at_once(matrix), groups.end - first);
    machine.products.multiply({
        .type = matrix.type,
        .weights = read_groups(matrix, first, some),
        .groups = some,
        .columns = matrix.columns,
        .tokens = count,
        .input = quantized ? static_cast<const void*>(input.blocks()[tokens.begin]) : input.floats()[tokens.begin],
        .input_stride = quantized ? input.blocks().stride() : input.floats().stride(),
        .output = output + (first - groups.begin) * group_rows,
        .output_stride = output_stride,
        .streaming = count <= 4 ? machine.streaming : usual_streaming,
    });
  }
  if (matrix.outlier_weights != nullptr) {
    const float* weights = matrix.outlier_weights + groups.begin * (1 + outlier_count) * group_rows;
    for (std::size_t i = 0; i < count; ++i) {
      const float* values = input.outlier_values()[tokens.begin + i];
      machine.rows.add_outliers(output + i * output_stride, weights, values, groups.end - groups.begin);
    }
    return;
  }
  const std::size_t first = groups.begin * group_rows;
  const std::size_t rows = std::min(groups.end * group_rows, matrix.rows) - first;
  const models::Bounds& bounds = matrix.output_bounds;
  const bool bounded = bounds != models::Bounds();
  for (std::size_t i = 0; i < count && (matrix.bias != nullptr || bounded); ++i) {
    float* results = output + i * output_stride;
    if (matrix.bias != nullptr) machine.rows.add(results, matrix.bias + first, 1, rows);
    if (bounded) machine.rows.clamp(results, bounds.lowest, bounds.highest, rows, results);
  }
}

void project(Machine& machine, Matrices matrices, const Activations& input, Rows<float>& output,
             const LowRankTerms* terms) {
  std::size_t groups = 0;
  for (const PackedMatrix& matrix : matrices) groups += matrix.groups();
  output.reset(input.tokens(), groups * group_rows);
  const Split parts = split(machine, groups, bytes_of(matrices), input.tokens());
  machine.pool.run(parts.tasks(), [&](std::size_t task, std::size_t /*thread*/) {
    const Span tokens = parts.tokens_of(task);
    std::size_t start = 0;
    for (const PackedMatrix& matrix : matrices) {
      const std::size_t begin = std::max(start, parts.groups_of(task).begin);
      const std::size_t end = std::min(start + matrix.groups(), parts.groups_of(task).end);
      if (begin < end) {
        float* results = output[tokens.begin] + begin * group_rows;
        multiply(machine, matrix, {begin - start, end - start}, input, tokens, results, output.stride());
        const auto index = static_cast<std::size_t>(&matrix - matrices.data());
        if (terms != nullptr)
          terms->add(machine, index, {begin - start, end - start}, tokens, results, output.stride());
      }
      start += matrix.groups();
    }
  });
}

void gate_up(Machine& machine, Matrices matrices, models::Activation activation, const Activations& input,
             Activations& hidden, const LowRankTerms* terms) {
  const Split parts = split(machine, matrices.back().groups(), bytes_of(matrices), input.tokens());
  machine.pool.run(parts.tasks(), [&](std::size_t task, std::size_t thread) {
    gate_up_part(machine, thread, matrices, activation, input, parts.groups_of(task), parts.tokens_of(task), hidden, 0,
                 terms);
  });
}

void gate_up_part(Machine& machine, std::size_t thread, Matrices matrices, models::Activation activation,
                  const Activations& input, Span groups, Span tokens, Activations& hidden, std::size_t first_token,
                  const LowRankTerms* terms) {
  const PackedMatrix& up = matrices.back();
  const bool gated = matrices.size() == 2;
  const auto activate = activation_kernel(machine.rows, activation);
  const std::size_t first = groups.begin * group_rows;
  const std::size_t count = std::min(up.rows, groups.end * group_rows) - first;
  const std::size_t stride = (matrices.size() * (groups.end - groups.begin) | 1U) * group_rows;
  float* activated = machine.scratch(thread, (tokens.end - tokens.begin + spare_tokens) * stride);
  float* factors = activated + padded(count);
  multiply(machine, matrices.front(), groups, input, tokens, activated, stride);
  if (gated) multiply(machine, up, groups, input, tokens, factors, stride);
  for (std::size_t i = 0; terms != nullptr && i < matrices.size(); ++i) {
    terms->add(machine, i, groups, tokens, i == 0 ? activated : factors, stride);
  }
  for (std::size_t token = tokens.begin; token < tokens.end; ++token, activated += stride, factors += stride) {
    activate(activated, gated ? factors : nullptr, count);
    hidden.set(machine.rows, first_token + token, first, count, activated);
  }
}

void measure_inputs(Matrices matrices, const Activations& input, Span tokens) {
  for (const PackedMatrix& matrix : matrices) {
    if (matrix.squares == nullptr) continue;
    matrix.squares->tokens += tokens.end - tokens.begin;
    matrix.squares->sums.resize(matrix.columns);
    for (std::size_t token = tokens.begin; token < tokens.end; ++token) {
      for (std::size_t i = 0; i < matrix.columns; ++i) {
        const double value = matrix.quantized() ? input.rounded(token, i) : input.floats()[token][i];
        matrix.squares->sums[i] += value * value;
      }
    }
  }
}

}  // namespace dunnock::cpu
