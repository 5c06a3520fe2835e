#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "backends/cpu/packed_layout.h"
#include "backends/cpu/weight_memory.h"
#include "backends/shared/program.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace dunnock::cpu {

struct InputSquares;

/// What a matrix is packed from.
struct StoredMatrix {
  formats::Matrix matrix = {};
  backends::Part part = 0;
  bool worth_keeping = false;  ///< It has been used before, or takes converting.
};

/// Weights in the layout of packed_layout.h, with rows of zeros up to a whole group.
struct PackedMatrix {
  formats::TensorType type = formats::TensorType::f32;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t group_bytes = 0;
  std::byte* data = nullptr;    ///< Null while it is only in its file.
  const float* bias = nullptr;  ///< [rows], or null
  /// Columns whose inputs are zero in the quantized product, and are multiplied in floats.
  std::span<const std::size_t> outliers = {};
  const float* outlier_weights = nullptr;  ///< [groups][the bias, and each of those columns][16]
  models::Bounds input_bounds = {};
  models::Bounds output_bounds = {};
  const StoredMatrix* stored = nullptr;
  InputSquares* squares = nullptr;  ///< Set if its inputs are measured.

  std::size_t groups() const { return base::divide_up(rows, group_rows); }
  std::size_t bytes() const { return groups() * group_bytes; }
  bool quantized() const { return formats::type_info(type).block_values > 1; }
};

using Matrices = std::span<const PackedMatrix>;

inline std::size_t bytes_of(Matrices matrices) {
  std::size_t bytes = 0;
  for (const PackedMatrix& matrix : matrices) bytes += matrix.bytes();
  return bytes;
}

/// A program's matrices, packed. Those that every token needs are kept from the start, and an expert's from their
/// second use. What is not kept, also for lack of memory, is read from the file and packed for each product, to the
/// same bytes. Tables of embeddings stay in the file too, since few of their rows are read.
class Weights {
 public:
  /// It holds at most `budget` bytes. Throws if weights that have to be converted do not fit. See
  /// `Options::memory_patience` for the last argument.
  Weights(std::span<const backends::Weight> sources, base::ThreadPool& pool,
          std::size_t budget = std::numeric_limits<std::size_t>::max(),
          double memory_patience = std::numeric_limits<double>::infinity());

  /// Packs what was put off for lack of patience. No product may run meanwhile.
  void catch_up(base::ThreadPool& pool);

  /// Says that these are about to be used. No product may run meanwhile.
  void use(std::span<const backends::WeightRange> ranges, base::ThreadPool& pool);

  Matrices operator[](backends::WeightRange range) const {
    return Matrices(matrices).subspan(range.first, range.count);
  }

  std::vector<PackedMatrix> matrices;
  std::size_t bytes = 0;
  std::size_t unfit_bytes = 0;  ///< How many of those there was no room for at the start.

 private:
  void fill(std::span<const std::size_t> indices, base::ThreadPool& pool);
  void fill_while_quick(std::span<const std::size_t> indices, base::ThreadPool& pool, double patience);

  WeightMemory memory_;
  std::vector<std::size_t> put_off_;
  std::size_t unplaced_bytes_ = 0;
  // These have an entry for each matrix.
  std::vector<StoredMatrix> stored_;
  std::vector<std::byte*> places_;  ///< Each becomes its matrix's `data` once it is filled.
  std::vector<std::vector<float>> outlier_weights_;
};

/// How many groups to ask of `read_groups` at once.
std::size_t groups_at_once(const PackedMatrix& matrix);

/// The groups from `first` on. If they have to be read from the file, they last until this thread's next call.
const std::byte* read_groups(const PackedMatrix& matrix, std::size_t first, std::size_t groups);

}  // namespace dunnock::cpu
