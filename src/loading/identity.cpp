#include <array>
#include <cmath>
#include <set>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/os/input_file.h"
#include "loading/model_source.h"
#include "session/fingerprint.h"

namespace dunnock::loading {
namespace {

template <class T>
void add(base::Hash64& hash, const std::vector<T>& values) {
  hash.update(std::as_bytes(std::span(values)));
}

void add(base::Hash64& hash, const std::string& text) { hash.update({text.c_str(), text.size() + 1}); }

template <class T>
  requires std::is_arithmetic_v<T>
void add(base::Hash64& hash, T value) {
  hash.update(std::as_bytes(std::span(&value, 1)));
}

/// Training changes a matrix throughout, so its ends and its middle stand for it.
void add(base::Hash64& hash, const formats::Matrix& matrix) {
  const std::size_t lines = matrix.transposed ? matrix.columns : matrix.rows;
  add(hash, static_cast<int>(matrix.type));
  add(hash, static_cast<std::uint64_t>(lines));
  std::vector<std::byte> bytes(formats::stored_bytes(matrix.type, matrix.transposed ? matrix.rows : matrix.columns));
  for (const std::size_t line : {std::size_t{0}, lines / 2, lines - 1}) {
    matrix.read_stored(matrix.offset + line * matrix.stride, bytes);
    add(hash, bytes);
  }
}

void add(base::Hash64& hash, const models::GgufPlan::Weights& weights) {
  add(hash, weights.matrices.front());
  if (weights.stacked) add(hash, weights.matrices.back());
}

/// The feed-forward network, or else the first expert.
const models::FeedForward& first_network(const models::Layer& layer) {
  return layer.experts && !layer.has_feed_forward() ? layer.experts->networks[0] : layer.feed_forward;
}

std::uint64_t stored_hash(const models::Reading& reading) {
  base::Hash64 hash;
  const auto add_any = [&](const auto& value) { add(hash, value); };
  add(hash, reading.plan.architecture);
  for (const auto& [key, value] : reading.plan.settings) {
    add(hash, key);
    std::visit(add_any, value);
  }
  for (const auto& tensor : reading.plan.tensors) {
    add(hash, tensor.name);
    std::visit(add_any, tensor.values);
  }
  return hash.digest();
}

std::uint64_t format_hash(const models::Checkpoint& checkpoint, const models::Reading& reading) {
  base::Hash64 hash;
  add(hash, checkpoint.gguf() != nullptr);
  for (const formats::Tensor* tensor : reading.tensors) add(hash, tensor->type_name);
  return hash.digest();
}

std::uint64_t norms_hash(const models::Description& model) {
  base::Hash64 hash;
  for (const models::Layer& layer : model.layers) {
    add(hash, layer.before_mixer.weight);
    add(hash, layer.before_feed_forward.weight);
    add(hash, static_cast<std::uint64_t>(first_network(layer).up.weight.rows));
  }
  add(hash, model.final_norm.weight);
  return hash.digest();
}

void add_signs(std::string& signs, const formats::Matrix& matrix, std::size_t index, std::size_t count) {
  std::vector<float> row(matrix.columns);
  matrix.read_rows(index % matrix.rows, 1, row.data());
  float squares = 0;
  for (const float weight : row) squares += weight * weight;
  const float large = std::sqrt(squares / static_cast<float>(row.size())) / 2;
  for (std::size_t i = 0; i < count; ++i) {
    const float weight = row[i * row.size() / count];
    if (std::abs(weight) > large) {
      signs += weight < 0 ? '-' : '+';
    } else {
      signs += '0';
    }
  }
}

/// From the layers in turn, and from matrices whose rows and columns every format keeps in the same order.
std::string weight_signs(const models::Description& model) {
  using session::Fingerprint;
  constexpr std::size_t per_row = 16;
  std::string signs;
  for (std::size_t group = 0; group < Fingerprint::sign_groups; ++group) {
    for (std::size_t i = 0; i < Fingerprint::signs_per_group / per_row; ++i) {
      const models::Layer& layer = model.layers[i % model.layers.size()];
      const models::FeedForward& network = first_network(layer);
      const auto* attention = std::get_if<models::Attention>(&layer.mixer);
      const std::array<const formats::Matrix*, Fingerprint::sign_groups> matrices = {
          &model.embedding, &network.up.weight, &network.down.weight,
          attention != nullptr ? &attention->output.weight : &network.up.weight};
      add_signs(signs, *matrices[group], i, per_row);
    }
  }
  return signs;
}

}  // namespace

std::string fingerprint(const ModelSource& source) {
  const models::Reading& reading = source.reading;
  const session::Fingerprint parts = {.stored = stored_hash(reading),
                                      .format = format_hash(source.checkpoint, reading),
                                      .norms = norms_hash(reading.description),
                                      .signs = weight_signs(reading.description)};
  return parts.text();
}

std::string revision(const models::Reading& reading) {
  base::Hash64 hash;
  add(hash, reading.description.trained_context);
  std::set<const base::InputFile*> seen;
  for (const formats::Tensor* tensor : reading.tensors) {
    if (!seen.insert(tensor->file.get()).second) continue;
    add(hash, tensor->file->size());
    add(hash, tensor->file->stamp());
  }
  return fmt::format("{:016x}", hash.digest());
}

}  // namespace dunnock::loading
