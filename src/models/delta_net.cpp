#include "models/delta_net.h"

#include <numeric>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "base/math.h"

namespace dunnock::models {
namespace {

DeltaNet read_shape(Reader& reader) {
  const Name heads = {"linear_num_value_heads", "ssm.time_step_rank"};
  const Name inner = {.gguf = "ssm.inner_size"};
  DeltaNet net = {.key_heads = reader.size({"linear_num_key_heads", "ssm.group_count"}),
                  .value_heads = reader.size(heads),
                  .key_width = reader.size({"linear_key_head_dim", "ssm.state_size"}),
                  .tiled = reader.is_gguf()};
  if (const Name tiled = {.gguf = "ssm.v_head_reordered"}; !reader.flag(tiled, true)) {
    reader.unsupported(tiled, "is false");
  }
  if (net.value_heads % net.key_heads != 0) {
    reader.reject(heads, fmt::format("is {}, which the {} key heads do not divide", net.value_heads, net.key_heads));
  }
  net.value_width = reader.is_gguf() ? reader.size(inner) / net.value_heads : reader.size({"linear_value_head_dim"});
  if (reader.size(inner, net.value_heads * net.value_width) != net.value_heads * net.value_width) {
    reader.reject(inner, fmt::format("is no multiple of the {} heads", net.value_heads));
  }
  return net;
}

/// Reads tensors that have a part for each value head, and notes how a GGUF tiles those parts.
class HeadReader {
 public:
  HeadReader(Reader& reader, const DeltaNet& net) : reader_(reader), net_(net) {}

  /// For the tensor read last, whose parts of `part` rows or columns follow `skipped` others.
  void tile(std::size_t part, std::size_t skipped = 0, bool columns = false) const {
    if (net_.key_heads == net_.value_heads) return;
    std::vector<std::size_t> order(skipped + net_.value_heads * part);
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 0; i < net_.value_heads * part; ++i) {
      const std::size_t head =
          i / part % net_.key_heads * (net_.value_heads / net_.key_heads) + i / part / net_.key_heads;
      order[skipped + i] = skipped + head * part + i % part;
    }
    reader_.note_order(std::move(order), columns);
  }

  Linear linear(const Name& name, std::size_t width, std::size_t part, std::size_t skipped = 0) const {
    Linear result = {reader_.matrix(name / "weight", skipped + net_.value_heads * part, width)};
    tile(part, skipped);
    return result;
  }

  /// Two matrices that a GGUF may hold as one, `both`.
  std::pair<Linear, Linear> pair(const Name& first, const Name& second, const Name& both, std::size_t width,
                                 std::size_t part, std::size_t skipped = 0) const {
    if (!reader_.is_gguf() || !reader_.has_tensor(both / "weight")) {
      return {linear(first, width, part, skipped), linear(second, width, part)};
    }
    const std::size_t rows = net_.value_heads * part;
    const Linear fused = {reader_.matrix(both / "weight", skipped + 2 * rows, width)};
    return {slice(fused, 0, skipped + rows), slice(fused, skipped + rows, rows)};
  }

 private:
  Reader& reader_;
  const DeltaNet& net_;
};

}  // namespace

DeltaNet read_delta_net(Reader& reader, const LayerReader& layers, const Name& at) {
  DeltaNet net = read_shape(reader);
  const HeadReader heads(reader, net);
  const auto own = [&](const std::string& hf, const char* gguf) { return at / Name{"linear_attn." + hf, gguf}; };
  const std::size_t keys = 2 * net.key_heads * net.key_width;
  const std::size_t values = net.value_heads * net.value_width;
  std::tie(net.input, net.gate) = heads.pair(own("in_proj_qkv", "attn_qkv"), own("in_proj_z", "attn_gate"),
                                             at / "attn_qkv_gate", layers.width(), net.value_width, keys);
  std::tie(net.strength, net.step) =
      heads.pair(own("in_proj_b", "ssm_beta"), own("in_proj_a", "ssm_alpha"), at / "ssm_beta_alpha", layers.width(), 1);
  net.convolution = read_convolution(reader, own("conv1d", "ssm_conv1d"), {"linear_conv_kernel_dim", "ssm.conv_kernel"},
                                     keys + values);
  heads.tile(net.value_width, keys);
  net.step_bias = reader.vector(own("dt_bias", "ssm_dt.bias"), net.value_heads);
  heads.tile(1);
  net.rates = reader.vector(own("A_log", "ssm_a"), net.value_heads);
  if (!reader.is_gguf()) {
    for (float& rate : net.rates) rate = static_cast<float>(-base::exp(rate));
    reader.last_noted().values = net.rates;
  }
  heads.tile(1);
  net.norm = reader.rms_norm(own("norm", "ssm_norm"), net.value_width, layers.epsilon());
  net.output = {reader.matrix(own("out_proj", "ssm_out") / "weight", layers.width(), values)};
  heads.tile(net.value_width, 0, true);
  return net;
}

}  // namespace dunnock::models
