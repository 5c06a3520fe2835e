#include "backends/cuda/weights.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "backends/cuda/pack.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace dunnock::cuda {
namespace {

using formats::TensorType;

// Matrices go through the host's memory in slabs of this size.
constexpr std::size_t slab_bytes = std::size_t{64} << 20;

/// Where one row of a matrix on the device comes from.
struct Row {
  const models::Linear* linear = nullptr;  ///< Null for zeros.
  std::size_t index = 0;
  TensorType type = TensorType::bf16;
};

Row row_of(const models::Linear& linear, std::size_t index, TensorType type) {
  return {index < linear.weight.rows ? &linear : nullptr, index, type};
}

void append(std::vector<Row>& rows, const models::Linear& linear, TensorType type, std::size_t multiple = group_rows) {
  for (std::size_t i = 0; i < base::round_up(linear.weight.rows, multiple); ++i)
    rows.push_back(row_of(linear, i, type));
}

class Uploader {
 public:
  Uploader(Weights& weights, const backends::Options& options)
      : weights_(weights), options_(options), pool_(options.thread_count()) {}

  DeviceLayer layer(const models::Layer& layer) {
    const auto& attention = std::get<models::Attention>(layer.mixer);
    const models::FeedForward& network = layer.feed_forward;
    DeviceLayer result;
    add_mixer_inputs(attention, result);
    result.before_mixer = norm(layer.before_mixer);
    result.query_norm = norm(attention.query_norm);
    result.key_norm = norm(attention.key_norm);
    if (const auto& rope = attention.rope) {
      result.rope = {floats(rope->frequencies), static_cast<int>(rope->frequencies.size()),
                     rope->pairing == models::Rope::Pairing::adjacent, rope->scale};
    }
    result.mixer_output = matrix(attention.output, type_of(attention.output));
    result.after_mixer = norm(layer.after_mixer);
    result.before_feed_forward = norm(layer.before_feed_forward);
    result.up = network.gate ? gated(*network.gate, network.up) : matrix(network.up, type_of(network.up), step_columns);
    result.down = matrix(network.down, type_of(network.down));
    result.after_feed_forward = norm(layer.after_feed_forward);
    return result;
  }

  Norm norm(const std::optional<models::Norm>& norm) {
    if (!norm) return {};
    return {floats(norm->weight), floats(norm->bias), norm->kind == models::Norm::Kind::layer, norm->epsilon};
  }

  Matrix matrix(const models::Linear& linear, TensorType type, std::size_t multiple = group_rows) {
    std::vector<Row> rows;
    append(rows, linear, type, multiple);
    return matrix(rows);
  }

  backends::Part part = 0;

 private:
  TensorType type_of(const models::Linear& linear) const { return options_.layer_type(linear.weight); }

  void add_mixer_inputs(const models::Attention& attention, DeviceLayer& layer) {
    std::vector<Row> rows;
    const auto add = [&](const models::Linear& linear) {
      if (!rows.empty() && format_of(rows[0].type) != format_of(type_of(linear))) {
        layer.mixer_inputs.push_back(matrix(std::exchange(rows, {})));
      }
      append(rows, linear, type_of(linear));
      return layer.projected_rows += static_cast<int>(base::round_up(linear.weight.rows, group_rows));
    };
    layer.first_key = add(attention.query);
    layer.first_value = add(attention.key);
    add(attention.value);
    layer.mixer_inputs.push_back(matrix(rows));
  }

  /// A gate and its row meet in one lane, so they need one format. BF16 is what any other is decoded to.
  Matrix gated(const models::Linear& gate, const models::Linear& up) {
    const bool alike = format_of(type_of(gate)) == format_of(type_of(up));
    std::vector<Row> rows;
    for (std::size_t i = 0; i < 2 * base::round_up(up.weight.rows, step_columns); ++i) {
      const models::Linear& linear = i % group_rows < 8 ? gate : up;
      rows.push_back(row_of(linear, i / group_rows * 8 + i % 8, alike ? type_of(linear) : TensorType::bf16));
    }
    return matrix(rows);
  }

  Matrix matrix(const std::vector<Row>& rows) {
    const Format format = format_of(rows[0].type);
    const std::size_t groups = rows.size() / group_rows;
    const std::size_t steps = base::divide_up(rows[0].linear->weight.columns, step_columns);
    const std::size_t group_bytes = steps * coding_of(format).step_bytes();
    std::byte* target = weights_.memory.emplace_back(allocate(groups * group_bytes)).get();
    weights_.bytes += groups * group_bytes;

    // Each row of a transposed matrix is spread over all of its bytes, so those are read once.
    std::map<const models::Linear*, formats::Matrix> sources;
    for (const auto& [linear, index, type] : rows) {
      if (linear == nullptr || index != 0) continue;
      sources[linear] = linear->weight.transposed ? linear->weight.in_memory() : linear->weight;
    }
    const std::size_t slab_groups = base::divide_up(slab_bytes, group_bytes);
    for (std::size_t first = 0; first < groups; first += slab_groups) {
      slab_.assign(std::min(slab_groups, groups - first) * group_bytes, {});
      pool_.run(slab_.size() / group_bytes, [&](std::size_t group, std::size_t /*thread*/) {
        for (int i = 0; i < group_rows; ++i) {
          const auto& [linear, index, type] = rows[(first + group) * group_rows + i];
          if (linear != nullptr && !pack_row(sources.at(linear), index, type, i, &slab_[group * group_bytes])) {
            backends::report_unfit_weight(part, type);
          }
        }
      });
      transfer(target + first * group_bytes, slab_.data(), slab_.size());
    }

    std::vector<float> bias;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const models::Linear* linear = rows[i].linear;
      if (linear == nullptr || linear->bias.empty()) continue;
      bias.resize(rows.size());
      bias[i] = linear->bias[rows[i].index];
    }
    return {format, static_cast<int>(groups), static_cast<int>(steps), target, floats(bias)};
  }

  const float* floats(const std::vector<float>& values) {
    if (values.empty()) return nullptr;
    std::byte* target = weights_.memory.emplace_back(allocate(values.size() * sizeof(float))).get();
    transfer(target, values.data(), values.size() * sizeof(float));
    return reinterpret_cast<const float*>(target);
  }

  Weights& weights_;
  const backends::Options& options_;
  base::ThreadPool pool_;
  std::vector<std::byte> slab_;
};

}  // namespace

Weights::Weights(models::Description description, const backends::Options& options) : model(std::move(description)) {
  Uploader uploader(*this, options);
  for (const models::Layer& layer : model.layers) {
    layers.push_back(uploader.layer(layer));
    ++uploader.part;
  }
  uploader.part = backends::head_part;
  final_norm = uploader.norm(model.final_norm);
  const models::Linear stored_head = {model.head.value_or(model.embedding)};
  head = uploader.matrix(stored_head, options.head_type(stored_head.weight));
}

}  // namespace dunnock::cuda
