#include "formats/tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/os/input_file.h"
#include "base/utf8.h"

namespace dunnock::formats {
namespace {

/// Outer dimensions of 1 do not count, since ggml leaves them out when it writes a file.
bool same_shape(const std::vector<std::size_t>& a, const std::vector<std::size_t>& b) {
  const auto counts = [](std::size_t size) { return size != 1; };
  return std::equal(std::ranges::find_if(a, counts), a.end(), std::ranges::find_if(b, counts), b.end());
}

[[noreturn]] void reject(const Tensor& tensor, ErrorKind kind, std::string_view problem) {
  const std::string file = tensor.file ? tensor.file->path().string() + ": " : "";
  fail(kind, "{}tensor {} {}", file, base::printable(tensor.name), problem);
}

/// With shared bytes, a small file could ask for any amount of memory.
void require_disjoint(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> order;
  for (const Tensor& tensor : tensors) {
    if (tensor.bytes != 0) order.push_back(&tensor);
  }
  std::stable_sort(order.begin(), order.end(), [](auto* a, auto* b) { return a->offset < b->offset; });
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (order[i - 1]->offset + order[i - 1]->bytes > order[i]->offset) {
      reject(*order[i], ErrorKind::bad_file, "overlaps " + base::printable(order[i - 1]->name));
    }
  }
}

}  // namespace

std::optional<std::size_t> count_values(std::span<const std::size_t> shape) {
  constexpr std::size_t limit = std::size_t{1} << 56;  // Sizes in bytes then cannot overflow.
  std::size_t count = 1;
  for (const std::size_t size : shape) {
    if (size > limit / count) return std::nullopt;
    count *= std::max<std::size_t>(size, 1);
  }
  return std::find(shape.begin(), shape.end(), 0) == shape.end() ? count : 0;
}

void require_size(const base::InputFile& file, std::size_t size) {
  if (file.size() >= size) return;
  fail(ErrorKind::bad_file, "{} is cut short, as by an unfinished download: it has {} bytes and needs at least {}",
       file.path().string(), file.size(), size);
}

std::size_t Tensor::values() const { return count_values(shape).value_or(0); }

Matrix Tensor::matrix() const {
  if (!type) {
    std::string known;
    for (const TensorType each : tensor_types) known += fmt::format(" {}", type_info(each).name);
    reject(*this, ErrorKind::unsupported,
           fmt::format("has the unsupported type {} (supported:{})", base::printable(type_name), known));
  }
  const std::size_t columns = shape.empty() ? 1 : shape.back();
  return {.type = *type,
          .rows = columns == 0 ? 0 : values() / columns,
          .columns = columns,
          .stride = stored_bytes(*type, columns),
          .file = file,
          .offset = offset};
}

void Tensors::add(std::vector<Tensor> tensors) {
  if (tensors_.size() + tensors.size() > max_count) {
    fail(ErrorKind::bad_file, "{} has more tensors than the limit of {}", source_, max_count);
  }
  require_disjoint(tensors);
  for (Tensor& tensor : tensors) {
    if (!index_.emplace(tensor.name, tensors_.size()).second) reject(tensor, ErrorKind::bad_file, "appears twice");
    tensors_.push_back(std::move(tensor));
  }
}

const Tensor* Tensors::find(std::string_view name) const {
  const auto entry = index_.find(name);
  return entry == index_.end() ? nullptr : &tensors_[entry->second];
}

const Tensor& Tensors::at(std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  if (tensors_.empty()) fail(ErrorKind::bad_file, "{} has no weights: tensor {} is missing", source_, name);
  fail(ErrorKind::bad_file, "{}: tensor {} is missing", source_, name);
}

std::vector<const Tensor*> Tensors::starting_with(std::string_view start) const {
  std::vector<const Tensor*> found;
  for (auto entry = index_.lower_bound(start); entry != index_.end() && entry->first.starts_with(start); ++entry) {
    found.push_back(&tensors_[entry->second]);
  }
  return found;
}

const Tensor& Tensors::shaped(std::string_view name, const std::vector<std::size_t>& shape) const {
  const Tensor& tensor = at(name);
  // Other runtimes' packed types have shapes of their own, and there the type is the cause.
  if (tensor.type && !same_shape(tensor.shape, shape)) {
    reject(
        tensor, ErrorKind::bad_file,
        fmt::format("should have the shape [{}], but has [{}]", fmt::join(shape, ", "), fmt::join(tensor.shape, ", ")));
  }
  return tensor;
}

Matrix Tensors::matrix(std::string_view name, std::size_t rows, std::size_t columns) const {
  return shaped(name, {rows, columns}).matrix();
}

Matrix Tensors::transposed_matrix(std::string_view name, std::size_t rows, std::size_t columns) const {
  const Tensor& tensor = shaped(name, {columns, rows});
  Matrix result = tensor.matrix();
  if (type_info(result.type).block_values != 1) {
    reject(tensor, ErrorKind::unsupported,
           "is stored transposed, which needs F32, F16 or BF16, not " + tensor.type_name);
  }
  std::swap(result.rows, result.columns);
  result.transposed = true;
  return result;
}

std::vector<float> Tensors::vector(std::string_view name, std::size_t size) const {
  return shaped(name, {size}).matrix().values();
}

}  // namespace dunnock::formats
