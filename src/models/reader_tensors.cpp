#include <algorithm>
#include <cstring>
#include <iterator>
#include <memory>

#include "base/fail.h"
#include "base/utf8.h"
#include "models/reader.h"

namespace dunnock::models {
namespace {

/// Buffers that old versions of transformers saved, and the parts of a multimodal model that text never reaches.
bool is_irrelevant(std::string_view name) {
  // Ollama keeps the towers for pictures and sound in the model's own GGUF.
  if (name.starts_with("v.") || name.starts_with("a.") || name.starts_with("mm.")) return true;
  if (name.starts_with("model.")) name.remove_prefix(6);
  return name.ends_with("rotary_emb.inv_freq") || name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.");
}

/// Stops at the first difference, which for different matrices is in the first row.
bool same_bytes(const formats::Matrix& a, const formats::Matrix& b) {
  if (a.type != b.type) return false;
  if (a.file == b.file && a.offset == b.offset) return true;
  constexpr std::size_t step = 64;
  for (std::size_t first = 0; first < a.rows; first += step) {
    const std::size_t count = std::min(step, a.rows - first);
    const formats::Matrix ours = a.slice(first, count).in_memory();
    const formats::Matrix theirs = b.slice(first, count).in_memory();
    if (std::memcmp(ours.data, theirs.data, count * a.stride) != 0) return false;
  }
  return true;
}

/// The row that comes to stand in each place when the two halves of each head are interleaved.
std::vector<std::size_t> interleaved_order(std::size_t rows, std::size_t head_width) {
  std::vector<std::size_t> order(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t place = row % head_width;
    order[row] = row - place + place % 2 * (head_width / 2) + place / 2;
  }
  return order;
}

}  // namespace

const formats::Tensor* Reader::find_tensor(const Name& name) const {
  if (is_gguf()) return checkpoint_.tensors().find(name.gguf);
  for (const char* prefix : tensor_prefixes) {
    if (const auto* tensor = checkpoint_.tensors().find(prefix + name.hf)) return tensor;
  }
  return nullptr;
}

const formats::Tensor& Reader::require_tensor(const Name& name) const {
  if (const auto* tensor = find_tensor(name)) return *tensor;
  fail(ErrorKind::bad_file, "{}: the tensor {} is missing", checkpoint_.path().string(),
       is_gguf() ? name.gguf : name.hf);
}

const std::string& Reader::use_tensor(const Name& name) {
  const formats::Tensor& tensor = require_tensor(name);
  read_.push_back(&tensor);
  known_.insert(&tensor);
  return tensor.name;
}

std::size_t Reader::rows(const Name& name) const {
  const auto& shape = require_tensor(name).shape;
  return shape.empty() ? 0 : shape.front();
}

std::size_t Reader::rows_of_width(const Name& name, std::size_t width) const {
  return require_tensor(name).shape == std::vector{width} ? 1 : rows(name);
}

formats::Matrix Reader::matrix(const Name& name, std::size_t rows, std::size_t columns, const LinearOptions& options) {
  const std::string& stored = use_tensor(name);
  if (rows == 0 || columns == 0) {
    fail(ErrorKind::bad_file, "{}: the settings leave the tensor {} empty", checkpoint_.path().string(), stored);
  }
  const formats::Tensors& tensors = checkpoint_.tensors();
  const bool is_transposed = options.transposed && !is_gguf();
  formats::Matrix result =
      is_transposed ? tensors.transposed_matrix(stored, rows, columns) : tensors.matrix(stored, rows, columns);
  note_matrix(name, result, options);
  return result;
}

formats::Matrix Reader::reshaped(const Name& name, const std::vector<std::size_t>& shape, std::size_t row_axes) {
  formats::Matrix result = tensor(name, shape).matrix();
  if (result.rows == 0) {
    fail(ErrorKind::bad_file, "{}: the tensor {} is empty", checkpoint_.path().string(), read_.back()->name);
  }
  for (std::size_t axis = row_axes; axis + 1 < shape.size(); ++axis) {
    result.rows /= shape[axis];
    result.columns *= shape[axis];
    result.stride *= shape[axis];
  }
  return result;
}

formats::Matrix Reader::taps(const Name& name, std::size_t channels, std::size_t size) {
  const formats::Tensor& tensor = checkpoint_.tensors().at(use_tensor(name));
  auto result = tensor.shape == std::vector<std::size_t>{channels, 1, size}
                    ? tensor.matrix()
                    : checkpoint_.tensors().matrix(tensor.name, channels, size);
  plan_.tensors.push_back({name.gguf, GgufPlan::Weights{.matrices = {result}, .exact = true}});
  return result;
}

std::vector<float> Reader::vector(const Name& name, std::size_t size, float offset) {
  std::vector<float> values = checkpoint_.tensors().vector(use_tensor(name), size);
  if (offset != 0 && !is_gguf()) {
    for (float& value : values) value += offset;
  }
  note_tensor({name.gguf, values});
  return values;
}

Linear Reader::linear(const Name& name, std::size_t outputs, std::size_t inputs, const LinearOptions& options) {
  Linear result = {.weight = matrix(name / "weight", outputs, inputs, options)};
  if (is_gguf() ? has_tensor(name / "bias") : options.bias) {
    result.bias = vector(name / "bias", outputs);
    if (options.interleave != 0 && !is_gguf()) {
      plan_.tensors.back().values = reordered(result.bias, interleaved_order(outputs, options.interleave));
    }
  }
  return result;
}

Norm Reader::layer_norm(const Name& name, std::size_t size, float epsilon) {
  return {Norm::Kind::layer, vector(name / "weight", size), vector(name / "bias", size), epsilon};
}

Norm Reader::rms_norm(const Name& name, std::size_t size, float epsilon, float offset) {
  if (name == Name()) return {.weight = std::vector<float>(size, 1), .epsilon = epsilon};
  return {.weight = vector(name / "weight", size, offset), .epsilon = epsilon};
}

const formats::Tensor& Reader::tensor(const Name& name, const std::vector<std::size_t>& shape) {
  return checkpoint_.tensors().shaped(use_tensor(name), shape);
}

std::optional<formats::Matrix> Reader::head(const formats::Matrix& embedding) {
  const Name name = {"lm_head.weight", "output.weight"};
  if (!has_head_) {
    skip(name);
    return {};
  }
  // A multimodal model may tie them although its language model's own settings do not.
  const bool tied_outside = !is_gguf() && checkpoint_.config().get("tie_word_embeddings", false);
  if (!has_tensor(name) && (tied_outside || flag({"tie_word_embeddings"}, is_gguf()))) return {};
  const formats::Tensor& stored = require_tensor(name);
  if (same_bytes(embedding, checkpoint_.tensors().matrix(stored.name, embedding.rows, embedding.columns))) {
    known_.insert(&stored);
    return {};
  }
  return matrix(name, embedding.rows, embedding.columns);
}

void Reader::note_matrix(const Name& name, const formats::Matrix& matrix, const LinearOptions& options) {
  GgufPlan::Weights weights = {.matrices = {matrix}, .exact = options.exact};
  if (options.interleave != 0 && !is_gguf()) weights.row_order = interleaved_order(matrix.rows, options.interleave);
  note_tensor({name.gguf, std::move(weights)});
  note_name(name, matrix, options.interleave);
}

void Reader::note_name(const Name& name, const formats::Matrix& matrix, std::size_t interleave) {
  matrices_.push_back({name.hf, name.gguf, matrix});
  if (interleave != 0) matrices_.back().row_order = interleaved_order(matrix.rows, interleave);
}

void Reader::note_order(std::vector<std::size_t> order, bool columns) {
  GgufPlan::Tensor& last = last_noted();
  if (NamedMatrix& named = matrices_.back(); named.gguf == last.name)
    (columns ? named.column_order : named.row_order) = order;
  if (is_gguf()) return;
  if (auto* weights = std::get_if<GgufPlan::Weights>(&last.values)) {
    (columns ? weights->column_order : weights->row_order) = std::move(order);
  } else {
    auto& values = std::get<std::vector<float>>(last.values);
    values = reordered(values, order);
  }
}

std::vector<const formats::Tensor*> Reader::starting_with(const Name& start) const {
  if ((is_gguf() ? start.gguf : start.hf).empty()) return {};
  if (is_gguf()) return checkpoint_.tensors().starting_with(start.gguf);
  std::vector<const formats::Tensor*> all;
  for (const char* prefix : tensor_prefixes) {
    std::ranges::copy(checkpoint_.tensors().starting_with(prefix + start.hf), std::back_inserter(all));
  }
  return all;
}

void Reader::skip(const Name& start) {
  for (const formats::Tensor* tensor : starting_with(start)) known_.insert(tensor);
}

void Reader::require_known(const formats::Tensor& tensor) const {
  if (known_.contains(&tensor)) return;
  fail(ErrorKind::unsupported, "{}: the tensor {} has no place in the {} model that the settings describe",
       checkpoint_.path().string(), base::printable(tensor.name, 200), plan_.architecture);
}

void Reader::check_tensors_read(const Name& start) const {
  for (const formats::Tensor* tensor : starting_with(start)) require_known(*tensor);
}

void Reader::check_tensors_read() const {
  for (const formats::Tensor& tensor : checkpoint_.tensors().all()) {
    if (!is_irrelevant(tensor.name)) require_known(tensor);
  }
}

formats::Matrix matrix_of(std::vector<float> values, std::size_t columns) {
  const auto owned = std::make_shared<const std::vector<float>>(std::move(values));
  return {.rows = owned->size() / columns,
          .columns = columns,
          .data = reinterpret_cast<const std::byte*>(owned->data()),
          .stride = columns * sizeof(float),
          .owner = owned};
}

std::vector<float> transposed(const std::vector<float>& values, std::size_t rows) {
  const std::size_t columns = values.size() / rows;
  std::vector<float> result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) result[i % columns * rows + i / columns] = values[i];
  return result;
}

Linear slice(const Linear& fused, std::size_t first, std::size_t count) {
  Linear part = {.weight = fused.weight.slice(first, count)};
  if (!fused.bias.empty()) part.bias.assign(fused.bias.data() + first, fused.bias.data() + first + count);
  return part;
}

}  // namespace dunnock::models
