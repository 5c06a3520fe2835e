#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "backends/cpu/kernels.h"
#include "backends/cpu/weights.h"
#include "base/memory.h"

namespace dunnock::cpu {

/// A row for each token, with the spare rows and lanes that kernels may touch.
template <class T>
class Rows {
 public:
  void reset(std::size_t tokens, std::size_t columns) {
    // An odd number of cache lines apart, or the rows would all compete for the same few cache sets.
    constexpr std::size_t unit = 64 / sizeof(T);
    stride_ = (base::divide_up(columns, unit) | 1U) * unit;
    storage_.reserve((tokens + spare_tokens) * stride_);
  }

  /// Moves the rows that `kept` lists, in ascending order, to the top.
  void keep(std::span<const std::size_t> kept) {
    for (std::size_t row = 0; row < kept.size(); ++row) {
      if (row != kept[row]) std::copy_n((*this)[kept[row]], stride_, (*this)[row]);
    }
  }

  T* operator[](std::size_t token) const { return storage_.data() + token * stride_; }
  std::size_t stride() const { return stride_; }

 private:
  base::Scratch<T> storage_;
  std::size_t stride_ = 0;
};

/// The input of some matrices, in the forms that they take: floats, quantized blocks, or both.
class Activations {
 public:
  void reset(std::size_t tokens, Matrices readers) {
    tokens_ = tokens;
    has_blocks_ = std::ranges::any_of(readers, &PackedMatrix::quantized);
    has_floats_ = !std::ranges::all_of(readers, &PackedMatrix::quantized);
    if (has_blocks_) blocks_.reset(tokens, readers[0].columns / block_columns);
    if (has_floats_) floats_.reset(tokens, readers[0].columns);
    outliers_ = {};
    if (has_blocks_) outliers_ = std::ranges::find_if(readers, &PackedMatrix::quantized)->outliers;
    if (!outliers_.empty()) outlier_values_.reset(tokens, outliers_.size());
    bounds_ = readers.empty() ? models::Bounds() : readers[0].input_bounds;
    const auto other =
        std::ranges::find_if(readers, [&](const auto& reader) { return reader.input_bounds != bounds_; });
    has_others_ = other != readers.end();
    if (has_others_ && !others_) others_ = std::make_unique<Activations>();
    if (has_others_) others_->reset(tokens, {other, readers.end()});
  }

  /// Sets `count` columns from `first` on, which is a multiple of 32. An input with outliers is set whole.
  void set(const RowKernels& kernels, std::size_t token, std::size_t first, std::size_t count, const float* values) {
    if (has_others_) others_->set(kernels, token, first, count, values);
    if (bounds_ == models::Bounds()) return store(kernels, token, first, count, values);
    std::array<float, 256> clamped = {};
    for (std::size_t done = 0; done < count; done += clamped.size()) {
      const std::size_t size = std::min(clamped.size(), count - done);
      kernels.clamp(values + done, bounds_.lowest, bounds_.highest, size, clamped.data());
      store(kernels, token, first + done, size, clamped.data());
    }
  }

  /// The input as one of its readers takes it. They differ only in their bounds.
  const Activations& as_read_by(const PackedMatrix& reader) const {
    return has_others_ && reader.input_bounds != bounds_ ? others_->as_read_by(reader) : *this;
  }

  /// Becomes some tokens of `from`, which was reset for readers of the same kinds. It takes no outliers.
  void gather(const Activations& from, Matrices readers, std::span<const std::size_t> tokens) {
    reset(tokens.size(), readers);
    const std::size_t columns = readers[0].columns;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (has_blocks_) std::copy_n(from.blocks_[tokens[i]], columns / block_columns, blocks_[i]);
      if (has_floats_) std::copy_n(from.floats_[tokens[i]], columns, floats_[i]);
    }
  }

  /// What a value of the blocks was rounded to. A double holds that exactly.
  double rounded(std::size_t token, std::size_t column) const {
    const InputBlock& block = blocks_[token][column / block_columns];
    return double{block.scale} * block.codes[column % block_columns];
  }

  std::size_t tokens() const { return tokens_; }
  const Rows<float>& floats() const { return floats_; }
  const Rows<InputBlock>& blocks() const { return blocks_; }
  const Rows<float>& outlier_values() const { return outlier_values_; }

 private:
  void store(const RowKernels& kernels, std::size_t token, std::size_t first, std::size_t count, const float* values) {
    if (has_blocks_) kernels.quantize(values, count, blocks_[token] + first / block_columns);
    if (has_floats_) std::copy_n(values, count, floats_[token] + first);
    if (!outliers_.empty()) set_outliers_aside(kernels, token, values);
  }

  void set_outliers_aside(const RowKernels& kernels, std::size_t token, const float* values) {
    for (std::size_t i = 0; i < outliers_.size(); ++i) {
      outlier_values_[token][i] = values[outliers_[i]];
      const std::size_t block = outliers_[i] / block_columns;
      std::array<float, block_columns> rest = {};
      std::copy_n(values + block * block_columns, block_columns, rest.begin());
      for (const std::size_t column : outliers_) {
        if (column / block_columns == block) rest[column % block_columns] = 0;
      }
      kernels.quantize(rest.data(), block_columns, blocks_[token] + block);
    }
  }

  std::size_t tokens_ = 0;
  bool has_floats_ = false;
  bool has_blocks_ = false;
  Rows<float> floats_;
  Rows<InputBlock> blocks_;
  std::span<const std::size_t> outliers_;
  Rows<float> outlier_values_;
  models::Bounds bounds_;
  bool has_others_ = false;
  std::unique_ptr<Activations> others_;  ///< For the readers from the first with other bounds on.
};

}  // namespace dunnock::cpu
