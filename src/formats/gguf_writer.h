#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf.h"

namespace dunnock::formats {

/// Collects metadata and tensors, then writes a GGUF of version 3. Setting a key again replaces its value.
class GgufWriter {
 public:
  /// Puts `count` rows, from row `first` on, into `stored`, encoded in the tensor's type.
  using RowSource = std::function<void(std::size_t first, std::size_t count, std::byte* stored)>;
  /// Hears of the bytes of tensor data written, and their total. Throw to give up.
  using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

  void set_bool(std::string_view key, bool value);
  void set_u32(std::string_view key, std::uint32_t value);
  void set_f32(std::string_view key, float value);
  void set_string(std::string_view key, std::string_view value);
  void set_strings(std::string_view key, std::span<const std::string> values);
  void set_u8s(std::string_view key, std::string_view bytes);
  void set_i32s(std::string_view key, std::span<const std::int32_t> values);
  void set_f32s(std::string_view key, std::span<const float> values);
  /// Copies another file's entry, unless it describes that file's layout (`general.alignment`, `split.*`).
  void copy(const GgufValue& value);

  /// `shape` is outermost first. `source` is called during `write`, about a megabyte at a time.
  void add_tensor(std::string name, TensorType type, std::vector<std::size_t> shape, RowSource source);
  /// Stores `matrix` as `type`: as it is if that is its own type, else converted.
  void add_matrix(std::string name, const Matrix& matrix, TensorType type);
  /// Stores F32 values.
  void add_vector(std::string name, std::vector<float> values);

  /// The file appears whole or not at all.
  void write(const std::filesystem::path& path, const Progress& progress = {}) const;

 private:
  struct PendingTensor {
    std::string name;
    TensorType type;
    std::vector<std::size_t> shape;
    std::size_t rows;
    std::size_t row_bytes;
    RowSource source;
  };

  void set(std::string_view key, GgufType type, std::string bytes);
  std::string header() const;

  std::vector<std::string> entries_;  ///< As they will be stored.
  std::map<std::string, std::size_t> entry_index_;
  std::vector<PendingTensor> tensors_;
  std::set<std::string> tensor_names_;
};

}  // namespace dunnock::formats
