#include "backends/cpu/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/pack.h"
#include "backends/shared/outliers.h"
#include "base/fail.h"
#include "base/stopwatch.h"

namespace dunnock::cpu {
namespace {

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

/// With no data yet.
PackedMatrix described(const backends::Weight& source) {
  const formats::Matrix& weight = source.linear.weight;
  PackedMatrix matrix = {source.type, weight.rows, weight.columns, packed_group_bytes(source.type, weight.columns)};
  if (!source.linear.bias.empty()) matrix.bias = source.linear.bias.data();
  matrix.input_bounds = source.linear.input_bounds;
  matrix.output_bounds = source.linear.output_bounds;
  if (matrix.quantized()) matrix.outliers = source.outliers;
  return matrix;
}

std::size_t place_bytes(const PackedMatrix& matrix) { return base::round_up(matrix.bytes(), WeightMemory::alignment); }

/// Has the system hand over the pages.
void touch(std::byte* start, std::size_t bytes, base::ThreadPool& pool) {
  constexpr std::size_t page_bytes = 4096;
  pool.run(base::divide_up(bytes, task_bytes), [&](std::size_t task, std::size_t /*thread*/) {
    for (std::size_t i = task * task_bytes; i < std::min(bytes, (task + 1) * task_bytes); i += page_bytes)
      start[i] = {};
  });
}

/// Packs the groups from `first` on into `packed`.
void pack(const PackedMatrix& matrix, std::size_t first, std::size_t groups, std::byte* packed) {
  const std::size_t rows = std::min(groups * group_rows, matrix.rows - first * group_rows);
  formats::Matrix source = matrix.stored->matrix.slice(first * group_rows, rows);
  if (source.transposed) source = source.in_memory();
  const std::size_t step =
      base::round_up(base::divide_up(read_bytes, formats::stored_bytes(source.type, source.columns)), group_rows);
  for (std::size_t start = 0; start < rows; start += step) {
    const formats::Matrix some =
        backends::convert_checked(source.slice(start, std::min(step, rows - start)), matrix.type, matrix.stored->part);
    for (std::size_t row = 0; row < some.rows; row += group_rows) {
      pack_group(matrix.type, some.data + row * some.stride, some.stride, std::min(group_rows, some.rows - row),
                 some.columns, packed + (start + row) / group_rows * matrix.group_bytes);
    }
  }
}

}  // namespace

Weights::Weights(std::span<const backends::Weight> sources, base::ThreadPool& pool, std::size_t budget,
                 double memory_patience)
    : memory_(budget, pool.size()), places_(sources.size()), outlier_weights_(sources.size()) {
  stored_.reserve(sources.size());  // The matrices point into it.
  bool converts = false;
  for (const backends::Weight& source : sources) {
    PackedMatrix& matrix = matrices.emplace_back(described(source));
    const formats::Matrix stored = source.source();
    const bool converted = stored.file && (matrix.type != stored.type || stored.transposed);
    matrix.stored = &stored_.emplace_back(StoredMatrix{stored, source.part, converted});
    converts |= converted;
    bytes += matrix.bytes();
    unplaced_bytes_ += place_bytes(matrix);
  }
  // Converting the weights again for each token would take far longer than reading them.
  std::size_t room = converts ? memory_.free() : memory_.spare();
  if (converts && unplaced_bytes_ > room) {
    fail(ErrorKind::out_of_memory,
         "the model's weights take {} MB once converted, and only {} MB of memory are free: write it as a GGUF with "
         "`dunnock quantize`, which can run from its file",
         base::divide_up(bytes, 1'000'000), room / 1'000'000);
  }
  unfit_bytes = bytes - std::min(bytes, room);

  std::vector<std::size_t> first;
  std::size_t first_bytes = 0;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::size_t size = place_bytes(matrices[i]);
    if (sources[i].linear.weight.file && (sources[i].routed || size > room)) continue;
    first.push_back(i);
    first_bytes += size;
    room -= std::min(room, size);
  }
  memory_.reserve(first_bytes);
  for (const std::size_t i : first) places_[i] = memory_.take(matrices[i].bytes(), 0);
  unplaced_bytes_ -= first_bytes;
  if (converts || std::isinf(memory_patience)) {
    fill(first, pool);
  } else {
    fill_while_quick(first, pool, memory_patience);
  }

  pool.run(matrices.size(), [&](std::size_t matrix, std::size_t /*thread*/) {
    if (matrices[matrix].outliers.empty()) return;
    outlier_weights_[matrix] = outlier_weights_of(sources[matrix]);
    matrices[matrix].outlier_weights = outlier_weights_[matrix].data();
  });
}

void Weights::fill_while_quick(std::span<const std::size_t> indices, base::ThreadPool& pool, double patience) {
  double waiting = 0;
  double packing = 0;
  while (!indices.empty() && waiting <= patience * packing) {
    std::size_t count = 0;
    std::size_t size = 0;
    while (count < indices.size() && size < 4 * task_bytes * pool.size())
      size += place_bytes(matrices[indices[count++]]);
    const base::Stopwatch touching;
    touch(places_[indices[0]], size, pool);
    waiting += touching.seconds();
    const base::Stopwatch filling;
    fill(indices.first(count), pool);
    packing += filling.seconds();
    indices = indices.subspan(count);
  }
  put_off_.assign(indices.begin(), indices.end());
}

void Weights::catch_up(base::ThreadPool& pool) {
  fill(put_off_, pool);
  put_off_.clear();
}

void Weights::use(std::span<const backends::WeightRange> ranges, base::ThreadPool& pool) {
  std::vector<std::size_t> missing;
  for (const auto [first, count] : ranges) {
    for (std::size_t i = first; i < first + count; ++i) {
      // Fresh memory costs more than reading a matrix again, and a short prompt would wait for gigabytes of it.
      if (places_[i] == nullptr && std::exchange(stored_[i].worth_keeping, true)) {
        places_[i] = memory_.take(matrices[i].bytes(), unplaced_bytes_);
        if (places_[i] != nullptr) unplaced_bytes_ -= place_bytes(matrices[i]);
      }
      if (places_[i] != matrices[i].data) missing.push_back(i);
    }
  }
  fill(missing, pool);
}

void Weights::fill(std::span<const std::size_t> indices, base::ThreadPool& pool) {
  std::vector<PackTask> tasks;
  for (const std::size_t i : indices) {
    const PackedMatrix& target = matrices[i];
    const std::size_t share =
        stored_[i].matrix.transposed ? target.groups() : base::divide_up(task_bytes, target.group_bytes);
    for (std::size_t first = 0; first < target.groups(); first += share) {
      tasks.push_back({i, first, std::min(share, target.groups() - first)});
    }
  }
  pool.run(tasks.size(), [&](std::size_t task, std::size_t /*thread*/) {
    const auto [matrix, first, groups] = tasks[task];
    pack(matrices[matrix], first, groups, places_[matrix] + first * matrices[matrix].group_bytes);
  });
  // Only now, since a file that has changed ends the packing halfway.
  for (const std::size_t i : indices) {
    matrices[i].data = places_[i];
    stored_[i].matrix = {};
  }
}

std::size_t groups_at_once(const PackedMatrix& matrix) {
  if (matrix.data != nullptr) return matrix.groups();
  return base::round_up(base::divide_up(read_bytes, matrix.group_bytes), tile_groups);
}

const std::byte* read_groups(const PackedMatrix& matrix, std::size_t first, std::size_t groups) {
  if (matrix.data != nullptr) return matrix.data + first * matrix.group_bytes;
  thread_local base::Scratch<std::byte> scratch;
  pack(matrix, first, groups, scratch.reserve(groups * matrix.group_bytes));
  return scratch.data();
}

}  // namespace dunnock::cpu
