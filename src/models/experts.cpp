#include "models/experts.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/fail.h"
#include "models/layer_reader.h"

namespace dunnock::models {
namespace {

constexpr std::array gguf_parts = {"ffn_gate", "ffn_up", "ffn_down"};

std::string stack_name(const Name& at, std::size_t part) {
  return fmt::format("{}.{}_exps", at.gguf, gguf_parts[part]);
}

bool is_quantized(const Linear& linear) { return formats::type_info(linear.weight.type).block_values > 1; }

std::size_t read_count(Reader& reader) {
  reader.accept(experts_name);
  const Name name = reader.config(experts_name.hf) ? experts_name : Name{"num_experts", experts_name.gguf};
  const std::size_t count = reader.size(name);
  if (count > ExpertReader::max_experts) {
    reader.reject(name, fmt::format("is {}, more than the limit of {}", count, ExpertReader::max_experts));
  }
  return count;
}

/// Without its matrix.
Router read_routing(Reader& reader, const ExpertStyle& style, std::size_t count) {
  const Name chosen = {style.chosen, "expert_used_count"};
  Router router = {.chosen = reader.size(chosen), .scoring = style.scoring};
  if (router.chosen > count)
    reader.reject(chosen, fmt::format("is {}, but there are {} experts", router.chosen, count));

  const Name groups = {.gguf = "expert_group_count"};
  if (reader.size(groups, 0) > 1) reader.unsupported(groups, "is set");
  const Name function = {.gguf = "expert_gating_func"};
  const std::uint32_t own = style.scoring == Router::Scoring::softmax ? 1 : 2;
  if (const std::size_t stated = reader.size(function, 0); stated != 0 && stated != own) {
    reader.reject(function, fmt::format("is {}, but only {} is supported", stated, own), ErrorKind::unsupported);
  }
  reader.note(function.gguf, own);

  const Name normalize = {.gguf = "expert_weights_norm"};
  router.normalize = reader.flag(normalize, style.normalize || reader.is_gguf());
  reader.note(normalize.gguf, router.normalize);
  const Name scale = {.gguf = "expert_weights_scale"};
  const auto* stated = reader.metadata(scale.gguf);
  router.scales.assign(count, stated != nullptr && stated->as_double() == 0 ? 1 : reader.number(scale, style.scale));
  return router;
}

}  // namespace

ExpertReader::ExpertReader(Reader& reader, ExpertStyle style)
    : reader_(reader),
      style_(std::move(style)),
      width_(reader.size(width_name)),
      hidden_(reader.size(style_.hidden)),
      count_(read_count(reader)),
      router_(read_routing(reader, style_, count_)) {
  reader.accept({.gguf = hidden_name.gguf});  // Stated also where no layer has such a network.
}

Experts ExpertReader::read(std::size_t layer, Stacks stacks) const {
  const Name at = layer_name(layer);
  Experts experts = {.router = router_};
  experts.router.linear =
      reader_.linear(at / Name{style_.router, "ffn_gate_inp"}, count_, width_, {.bias = style_.bias, .exact = true});
  for (std::size_t part = 0; part < stacks.size(); ++part) {
    if (!std::ranges::all_of(stacks[part], is_quantized) && std::ranges::any_of(stacks[part], is_quantized)) {
      reader_.reject(experts_name, fmt::format("counts experts of which only some are quantized in layer {}", layer),
                     ErrorKind::unsupported);
    }
    note(stack_name(at, part), stacks[part]);
  }
  auto& [gate, up, down] = stacks;
  for (std::size_t i = 0; i < count_; ++i) {
    experts.networks.push_back({std::move(gate[i]), std::move(up[i]), std::move(down[i]), style_.activation});
  }
  return experts;
}

void ExpertReader::read_all(Description& model) const {
  for (std::size_t i = 0; i < model.layers.size(); ++i) model.layers[i].experts = read(i);
}

ExpertReader::Stack ExpertReader::split(const formats::Matrix& all) const {
  Stack stack(count_);
  const std::size_t rows = all.rows / count_;
  for (std::size_t i = 0; i < count_; ++i) stack[i].weight = all.slice(i * rows, rows);
  return stack;
}

void ExpertReader::read_biases(const Name& name, Stack& stack) const {
  const formats::Matrix all = reader_.tensor(name, {count_, stack[0].weight.rows}).matrix().in_memory();
  for (std::size_t i = 0; i < count_; ++i) stack[i].bias = all.slice(i, 1).values();
}

ExpertReader::Stacks ExpertReader::stacks(std::size_t layer) const {
  const Name at = layer_name(layer);
  const Name down = {at.hf + "." + style_.down, stack_name(at, 2) + ".weight"};
  const Name both = at / Name{style_.gate_up, "ffn_gate_up_exps.weight"};
  if (reader_.has_tensor(at /
                         Name{fmt::format("{}.0.{}.weight", style_.experts, style_.parts[0]), "ffn_gate.0.weight"})) {
    return separate_stacks(at);
  }
  Stacks stacks = {Stack(), Stack(), stack(down, width_, hidden_)};
  if (!reader_.is_gguf() || reader_.has_tensor(both)) {
    for (const Linear& fused : stack(both, 2 * hidden_, width_)) {
      for (std::size_t part = 0; part < 2; ++part) stacks[part].push_back(slice(fused, part * hidden_, hidden_));
    }
  } else {
    for (std::size_t part = 0; part < 2; ++part) {
      stacks[part] = stack({.gguf = stack_name(at, part) + ".weight"}, hidden_, width_);
    }
  }
  for (std::size_t part = 0; part < stacks.size() && style_.bias; ++part) {
    read_biases({.gguf = stack_name(at, part) + ".bias"}, stacks[part]);
  }
  return stacks;
}

/// As in most folders, and in the first GGUFs of Mixtral.
ExpertReader::Stacks ExpertReader::separate_stacks(const Name& at) const {
  Stacks stacks;
  for (std::size_t part = 0; part < stacks.size(); ++part) {
    const auto [outputs, inputs] = part < 2 ? std::pair(hidden_, width_) : std::pair(width_, hidden_);
    for (std::size_t i = 0; i < count_; ++i) {
      const Name name = {fmt::format("{}.{}.{}", style_.experts, i, style_.parts[part]),
                         fmt::format("{}.{}", gguf_parts[part], i)};
      stacks[part].push_back({reader_.tensor(at / name / "weight", {outputs, inputs}).matrix()});
    }
  }
  return stacks;
}

ExpertReader::Stack ExpertReader::stack(const Name& name, std::size_t outputs, std::size_t inputs) const {
  return split(reader_.tensor(name, {count_, outputs, inputs}).matrix());
}

void ExpertReader::note(const std::string& name, const Stack& stack) const {
  GgufPlan::Weights weights = {.stacked = true};
  std::vector<float> biases;
  for (const Linear& linear : stack) {
    weights.matrices.push_back(linear.weight);
    biases.insert(biases.end(), linear.bias.begin(), linear.bias.end());
  }
  reader_.note_tensor({name + ".weight", std::move(weights)});
  if (!biases.empty()) reader_.note_tensor({name + ".bias", std::move(biases), count_});
}

}  // namespace dunnock::models
