#include "formats/gguf_writer.h"

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"
#include "base/os/atomic_file.h"
#include "formats/gguf_cursor.h"

namespace dunnock::formats {
namespace {

constexpr std::uint32_t version = 3;
constexpr std::size_t max_written_name_bytes = 63;  // llama.cpp keeps a name and its NUL in 64 bytes.
constexpr std::size_t chunk_bytes = 1 << 20;

template <class Number>
std::string encoded(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string encoded_type(GgufType type) { return encoded(static_cast<std::uint32_t>(type)); }

std::string encoded_string(std::string_view text) { return encoded<std::uint64_t>(text.size()).append(text); }

template <class Item, class Encode>
std::string encoded_array(GgufType type, std::span<const Item> items, Encode encode) {
  std::string bytes = encoded_type(type) + encoded<std::uint64_t>(items.size());
  for (const Item& item : items) bytes += encode(item);
  return bytes;
}

void pad(base::AtomicFile& file) {
  file.write(std::string(base::round_up(file.size(), gguf_alignment) - file.size(), '\0'));
}

}  // namespace

void GgufWriter::set_bool(std::string_view key, bool value) { set(key, GgufType::boolean, encoded(value)); }

void GgufWriter::set_u32(std::string_view key, std::uint32_t value) { set(key, GgufType::u32, encoded(value)); }

void GgufWriter::set_f32(std::string_view key, float value) { set(key, GgufType::f32, encoded(value)); }

void GgufWriter::set_string(std::string_view key, std::string_view value) {
  set(key, GgufType::string, encoded_string(value));
}

void GgufWriter::set_strings(std::string_view key, std::span<const std::string> values) {
  set(key, GgufType::array, encoded_array(GgufType::string, values, encoded_string));
}

void GgufWriter::set_u8s(std::string_view key, std::string_view bytes) {
  set(key, GgufType::array, encoded_type(GgufType::u8) + encoded_string(bytes));
}

void GgufWriter::set_i32s(std::string_view key, std::span<const std::int32_t> values) {
  set(key, GgufType::array, encoded_array(GgufType::i32, values, encoded<std::int32_t>));
}

void GgufWriter::set_f32s(std::string_view key, std::span<const float> values) {
  set(key, GgufType::array, encoded_array(GgufType::f32, values, encoded<float>));
}

void GgufWriter::copy(const GgufValue& value) {
  if (value.key() == "general.alignment" || value.key().starts_with("split.")) return;
  set(value.key(), value.type(), std::string(value.bytes()));
}

void GgufWriter::set(std::string_view key, GgufType type, std::string bytes) {
  const auto [place, is_new] = entry_index_.emplace(key, entries_.size());
  if (is_new) entries_.emplace_back();
  entries_[place->second] = encoded_string(key) + encoded_type(type) + std::move(bytes);
}

void GgufWriter::add_tensor(std::string name, TensorType type, std::vector<std::size_t> shape, RowSource source) {
  const auto check = [&](bool good, std::string_view problem) {
    if (!good) fail(ErrorKind::invalid_argument, "cannot write tensor {}: {}", name, problem);
  };
  const std::size_t values = count_values(shape).value_or(0);
  check(name.size() <= max_written_name_bytes, "its name is too long for GGUF");
  check(!shape.empty() && shape.size() <= gguf_max_dimensions && values > 0, "GGUF cannot hold its shape");
  const std::size_t columns = shape.back();
  check(columns % type_info(type).block_values == 0,
        fmt::format("rows of {} values are not whole blocks of {}", columns, type_info(type).name));
  check(tensor_names_.insert(name).second, "it was added before");
  tensors_.push_back(
      {std::move(name), type, std::move(shape), values / columns, stored_bytes(type, columns), std::move(source)});
}

void GgufWriter::add_matrix(std::string name, const Matrix& matrix, TensorType type) {
  add_tensor(std::move(name), type, {matrix.rows, matrix.columns},
             [matrix, type](std::size_t first, std::size_t count, std::byte* stored) {
               matrix.slice(first, count).encode(type, stored);
             });
}

void GgufWriter::add_vector(std::string name, std::vector<float> values) {
  const std::size_t size = values.size();
  add_tensor(std::move(name), TensorType::f32, {size},
             [values = std::move(values)](std::size_t /*first*/, std::size_t /*count*/, std::byte* stored) {
               quantize(TensorType::f32, values.data(), values.size(), stored);
             });
}

std::string GgufWriter::header() const {
  std::string bytes = std::string(gguf_magic) + encoded(version) + encoded<std::uint64_t>(tensors_.size()) +
                      encoded<std::uint64_t>(entries_.size());
  for (const std::string& entry : entries_) bytes += entry;
  std::uint64_t offset = 0;
  for (const PendingTensor& tensor : tensors_) {
    bytes += encoded_string(tensor.name) + encoded(static_cast<std::uint32_t>(tensor.shape.size()));
    for (std::size_t i = tensor.shape.size(); i > 0; --i) bytes += encoded<std::uint64_t>(tensor.shape[i - 1]);
    bytes += encoded(static_cast<std::uint32_t>(tensor.type)) + encoded(offset);
    offset += base::round_up(tensor.rows * tensor.row_bytes, gguf_alignment);
  }
  return bytes;
}

void GgufWriter::write(const std::filesystem::path& path, const Progress& progress) const {
  std::uint64_t total = 0;
  for (const PendingTensor& tensor : tensors_) total += tensor.rows * tensor.row_bytes;

  base::AtomicFile file(path, base::gguf_file);
  file.write(header());
  pad(file);
  std::uint64_t done = 0;
  std::vector<std::byte> chunk;
  for (const PendingTensor& tensor : tensors_) {
    const std::size_t step = std::max<std::size_t>(1, chunk_bytes / tensor.row_bytes);
    for (std::size_t first = 0; first < tensor.rows; first += step) {
      const std::size_t count = std::min(step, tensor.rows - first);
      chunk.resize(count * tensor.row_bytes);
      tensor.source(first, count, chunk.data());
      file.write(chunk);
      done += chunk.size();
      if (progress) progress(done, total);
    }
    pad(file);
  }
  file.commit();
}

}  // namespace dunnock::formats
