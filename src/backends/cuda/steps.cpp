// Each kind of step as launches of kernels. Steps and settings are taken apart with structured bindings, so that a new
// field fails to compile here until it is used or refused.

#include <algorithm>
#include <limits>

#include "backends/cuda/pass.h"
#include "base/fail.h"
#include "base/memory.h"

namespace dunnock::cuda {
namespace {

[[noreturn]] void refuse(std::string_view feature) {
  fail(ErrorKind::unsupported, "this model has {}, which the CUDA executor lacks: use the device cpu", feature);
}

/// Room for a pass's rows. The kernels count its values in an int.
template <class T>
void reserve_rows(Array<T>& array, std::size_t columns) {
  constexpr std::size_t max_columns = std::size_t{1} << 18;
  if (columns > max_columns) refuse(fmt::format("layers wider than {}", max_columns));
  array.reserve(Pass::max_slots * columns);
}

int padded_rows(std::size_t rows) { return static_cast<int>(base::round_up(rows, group_rows)); }

}  // namespace

Pass::Pass(const backends::Program& program, const backends::KvStore& store, std::size_t threads)
    : store_(store),
      width_(static_cast<int>(program.model.embedding.columns)),
      branch_stride_(padded_rows(width_)),
      weights_(program.weights, threads),
      answerer_(stream_, program.head.weight.rows) {
  static_assert(max_slots % product_tokens == 0 && Answerer::max_queries <= max_slots);
  clear_fault();
  slots_.device.reserve(max_slots);
  reserve_rows(residual_.device, width_);
  reserve_rows(branch_, branch_stride_);
  reserve_rows(input_, base::round_up(width_, step_columns));
  for (const backends::Weight& weight : program.weights) {
    reserve_rows(hidden_, base::round_up(weight.linear.weight.columns, step_columns));
  }
  for (const backends::Step& step : program.steps) {
    const auto* attend = std::get_if<steps::Attend>(&step);
    if (attend == nullptr) continue;
    const Heads heads = heads_of(attend->layer, attend->settings);
    reserve_rows(head_queries_, attend->settings.heads * heads.padded_width);
    projected_.reserve(max_slots * (heads.count + 2 * heads.kv_count) * heads.padded_width);
    partials_.reserve(max_split_blocks * attention_parts * group_rows * partial_floats(heads.padded_width));
  }
  for (const backends::Step& step : program.steps) std::visit([this](const auto& kind) { this->compile(kind); }, step);
}

template <class Step>
void Pass::compile(const Step& /*step*/) {
  refuse(Step::name);
}

AddAndNorm Pass::add_and_norm(const steps::AddAndNorm& step) {
  const auto& [add, norm, last_writer, readers, in_place] = step;
  if (in_place) refuse("the post-norm layers of an encoder");
  AddAndNorm work = {.width = width_,
                     .residual = residual_.device.data(),
                     .norm = weights_.norm(norm),
                     .input = input_.data(),
                     .alarm = {fault_.data(), last_writer}};
  if (!add) return work;
  const auto& [branch_norm, scale, residual_scale, media_part] = *add;  // Runs with media are refused.
  if (residual_scale != 1) refuse("a scale on its layers' outputs");
  work.branch = branch_.data();
  work.branch_stride = branch_stride_;
  work.branch_norm = weights_.norm(branch_norm);
  work.branch_scale = scale;
  return work;
}

void Pass::compile(const steps::Project& step) {
  const auto& [range] = step;
  const std::vector<Matrix> matrices = weights_.joined(range);
  projected_stride_ = 0;
  for (const Matrix& matrix : matrices) projected_stride_ += matrix.groups * group_rows;
  float* output = projected_.data();
  for (const Matrix& matrix : matrices) {
    launches_.emplace_back(
        Product{.matrix = matrix, .input = input_.data(), .floats = output, .stride = projected_stride_});
    output += matrix.groups * group_rows;
  }
}

Heads Pass::heads_of(std::size_t layer, const models::Attention& settings) const {
  const backends::KvStore::Layer& own = store_.layers[layer];
  return {
      .count = static_cast<int>(settings.heads),
      .kv_count = static_cast<int>(settings.kv_heads),
      .width = static_cast<int>(settings.head_width),
      .padded_width = static_cast<int>(store_.groups[own.group].padded_width),
      .page_groups = static_cast<int>(store_.groups.size()),
      .page_group = static_cast<int>(own.group),
      .first_in_page = static_cast<int>(own.first_head),
      .slots = slots_.device.data(),
      .queries = head_queries_.data(),
  };
}

// The same kernel prepares the queries for the step that follows.
void Pass::compile(const steps::WriteKv& step) {
  const auto& [layer, settings, rope] = step;
  launches_.emplace_back(WriteKv{
      .heads = heads_of(layer, settings),
      .projected = projected_.data(),
      .stride = projected_stride_,
      .first_key = padded_rows(settings.query.weight.rows),
      .first_value = projected_stride_ - padded_rows(settings.value.weight.rows),
      .query_norm = weights_.norm(settings.query_norm ? &*settings.query_norm : nullptr),
      .key_norm = weights_.norm(settings.key_norm ? &*settings.key_norm : nullptr),
      .rope = weights_.rope(settings.rope),
      .alarm = {fault_.data(), static_cast<backends::Part>(layer)},
  });
}

void Pass::compile(const steps::Attend& step) {
  const auto& [layer, settings, rope_index] = static_cast<const steps::AttentionStep&>(step);
  const auto& [heads, kv_heads, head_width, query, key, value, output, query_norm, key_norm, rope, scale, window,
               value_norm, gated, kv_source, sinks, query_growth] = settings;
  if (query_growth.rate != 0) refuse("queries that grow with their position");
  if (!sinks.empty()) refuse("attention sinks");
  if (value_norm) refuse("a norm on its values");
  if (gated) refuse("gated attention");
  if (kv_source) refuse("layers that share keys and values");
  if (head_width > max_head_width) refuse(fmt::format("heads wider than {}", max_head_width));
  if (gqa_ratio_ == 0) gqa_ratio_ = static_cast<int>(heads / kv_heads);
  if (heads != gqa_ratio_ * kv_heads) refuse("layers that group their heads differently");
  tiles_.device.reserve(max_slots * base::divide_up(gqa_ratio_, group_rows));

  const auto reach = static_cast<int>(std::min<std::size_t>(window, std::numeric_limits<int>::max()));
  launches_.emplace_back(Attention{.heads = heads_of(layer, settings),
                                   .tiles = tiles_.device.data(),
                                   .scale = scale,
                                   .window = reach,
                                   .partials = partials_.data(),
                                   .output = hidden_.data()});
  compile(steps::ProjectOutput{step.output});
}

// Attention and the feed-forward's first product both leave their result in `hidden_`.
void Pass::compile(const steps::ProjectOutput& step) {
  const auto& [range] = step;
  launches_.emplace_back(Product{.matrix = weights_.joined(range)[0],
                                 .input = hidden_.data(),
                                 .floats = branch_.data(),
                                 .stride = branch_stride_});
}

void Pass::compile(const steps::FeedForward& step) {
  const auto& [gate_up, down, activation] = step;
  if (activation == models::Activation::gelu) refuse("the exact GELU");
  const bool gated = gate_up.count == 2;
  launches_.emplace_back(Product{.matrix = gated ? weights_.gated(gate_up) : weights_.joined(gate_up, step_columns)[0],
                                 .input = input_.data(),
                                 .result = gated ? Product::Result::gated : Product::Result::activated,
                                 .hidden = hidden_.data(),
                                 .gelu = activation == models::Activation::gelu_tanh});
  compile(steps::ProjectOutput{down});
}

void Pass::compile(const steps::Head& step) {
  const auto& [input, range, scale, cap] = step;
  if (cap != 0) refuse("capped logits");
  head_input_ = add_and_norm(input);
  head_ = {.matrix = weights_.joined(range)[0],
           .input = input_.data(),
           .scale = scale,
           .alarm = {fault_.data(), backends::head_part}};
  head_.stride = head_.matrix.groups * group_rows;
  head_.floats = logits_.reserve(Answerer::max_queries * head_.stride);
}

}  // namespace dunnock::cuda
