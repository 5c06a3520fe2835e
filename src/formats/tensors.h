#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/matrix.h"

namespace dunnock::formats {

/// A named tensor whose bytes are known to lie inside its file.
struct Tensor {
  std::string name = {};
  std::string type_name = {};           ///< As its file has it: "BF16", "Q2_K", "I64".
  std::optional<TensorType> type = {};  ///< Nothing for a type that cannot be decoded.
  std::vector<std::size_t> shape = {};  ///< Outermost first, as in PyTorch, also for GGUF.
  std::shared_ptr<const base::InputFile> file = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;

  std::size_t values() const;
  /// With the last dimension as the columns. Throws if the type cannot be decoded.
  Matrix matrix() const;
};

/// The product of `shape`, or nothing if no file could hold that many values.
std::optional<std::size_t> count_values(std::span<const std::size_t> shape);

/// Throws if `file` has fewer than `size` bytes, as after half a download.
void require_size(const base::InputFile& file, std::size_t size);

/// The tensors of a model, from safetensors or GGUF. A type that cannot be decoded is an error only when it is used.
class Tensors {
 public:
  static constexpr std::size_t max_count = 1 << 18;

  /// `source` is what errors call the model.
  explicit Tensors(std::string source = {}) : source_(std::move(source)) {}

  /// Adds one file's tensors. Throws if a name is taken, two of them overlap, or there are too many.
  void add(std::vector<Tensor> tensors);

  /// In the order of the files.
  const std::vector<Tensor>& all() const { return tensors_; }
  const Tensor* find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  const Tensor& at(std::string_view name) const;
  std::vector<const Tensor*> starting_with(std::string_view start) const;

  /// A tensor of shape [rows, columns].
  Matrix matrix(std::string_view name, std::size_t rows, std::size_t columns) const;
  /// A tensor of shape [columns, rows] in F32, F16 or BF16, as GPT-2 stores them.
  Matrix transposed_matrix(std::string_view name, std::size_t rows, std::size_t columns) const;
  /// The values of a tensor of shape [size].
  std::vector<float> vector(std::string_view name, std::size_t size) const;
  /// Throws if the tensor has a type that can be decoded, and another shape.
  const Tensor& shaped(std::string_view name, const std::vector<std::size_t>& shape) const;

 private:
  std::string source_;
  std::vector<Tensor> tensors_;
  std::map<std::string, std::size_t, std::less<>> index_;
};

}  // namespace dunnock::formats
