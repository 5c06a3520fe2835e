#include "backends/cpu/weights.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/pack.h"
#include "backends/shared/fault.h"

namespace dunnock::cpu {
namespace {

using formats::TensorType;

// Each task fills about two huge pages, so that threads seldom wait for each other's page faults.
constexpr std::size_t task_bytes = std::size_t{4} << 20;
// So much of the file is read at once, and packed while it is in the cache.
constexpr std::size_t read_bytes = std::size_t{128} << 10;

struct Job {
  const formats::Matrix* source;
  PackedMatrix* target;
  std::size_t first_group;
  std::size_t groups;
  backends::Part part;
};

using Linears = std::vector<const models::Linear*>;

Linears inputs_of(const models::Attention& mixer) {
  return mixer.kv_source ? Linears{&mixer.query} : Linears{&mixer.query, &mixer.key, &mixer.value};
}
Linears inputs_of(const models::ShortConvolution& mixer) { return {&mixer.input}; }
Linears inputs_of(const models::DeltaNet& mixer) { return {&mixer.input, &mixer.gate, &mixer.strength, &mixer.step}; }

}  // namespace

PackedMatrix packed_shape(const formats::Matrix& source, TensorType type) {
  return {type, source.rows, source.columns, group_rows * formats::stored_bytes(type, source.columns)};
}

bool pack(const formats::Matrix& source, const PackedMatrix& target, std::size_t first, std::size_t groups) {
  const bool as_stored = source.type == target.type && !source.transposed;
  std::vector<float> values(as_stored ? 0 : group_rows * source.columns);
  std::vector<std::byte> converted(as_stored ? 0 : target.group_bytes);
  const std::size_t read_groups = source.transposed ? groups : base::divide_up(read_bytes, group_rows * source.stride);
  formats::Matrix stored;
  for (std::size_t i = 0; i < groups; ++i) {
    const std::size_t row = i % read_groups * group_rows;
    if (const std::size_t start = (first + i) * group_rows; row == 0) {
      const std::size_t count = std::min(read_groups, groups - i) * group_rows;
      stored = source.slice(start, std::min(count, source.rows - start)).in_memory();
    }
    const std::size_t rows = std::min(group_rows, stored.rows - row);
    std::byte* packed = target.data + (first + i) * target.group_bytes;
    if (as_stored) {
      pack_group(target.type, stored.data + row * stored.stride, stored.stride, rows, source.columns, packed);
    } else {
      stored.read_rows(row, rows, values.data());
      formats::quantize(target.type, values.data(), rows * source.columns, converted.data());
      if (target.quantized() && !formats::all_finite(target.type, converted.data(), rows * source.columns))
        return false;
      pack_group(target.type, converted.data(), target.group_bytes / group_rows, rows, source.columns, packed);
    }
  }
  return true;
}

Weights::Weights(models::Description description, const backends::Options& options, base::ThreadPool& pool)
    : model(std::move(description)), layers(model.layers.size()) {
  std::vector<Job> jobs;
  std::size_t aligned_bytes = 0;
  backends::Part part = backends::embedding_part;
  const auto plan = [&](const formats::Matrix& source, TensorType type, PackedMatrix& target) {
    // No matrix is written as BF16, and a transposed one has to be rewritten.
    target = packed_shape(source, source.transposed && type == TensorType::bf16 ? TensorType::f32 : type);
    const std::size_t share = source.transposed ? target.groups() : base::divide_up(task_bytes, target.group_bytes);
    for (std::size_t first = 0; first < target.groups(); first += share) {
      jobs.push_back({&source, &target, first, std::min(share, target.groups() - first), part});
    }
    bytes += target.bytes();
    aligned_bytes += base::round_up(target.bytes(), 64);
  };
  const auto plan_linear = [&](const models::Linear& linear) {
    PackedMatrix& target = matrices_.emplace_back();
    plan(linear.weight, options.layer_type(linear.weight), target);
    if (!linear.bias.empty()) target.bias = linear.bias.data();
    return &target;
  };
  if (model.layer_embedding) layer_projection = plan_linear(model.layer_embedding->projection);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const models::Layer& layer = model.layers[i];
    part = static_cast<backends::Part>(i);
    const auto plan_mixer = [&](const auto& mixer) {
      for (const models::Linear* input : inputs_of(mixer)) layers[i].mixer_inputs.push_back(plan_linear(*input));
      layers[i].mixer_output = plan_linear(mixer.output);
    };
    std::visit(plan_mixer, layer.mixer);
    if (layer.feed_forward.gate) layers[i].gate = plan_linear(*layer.feed_forward.gate);
    layers[i].up = plan_linear(layer.feed_forward.up);
    layers[i].down = plan_linear(layer.feed_forward.down);
    if (!layer.own_input) continue;
    layers[i].own_gate = plan_linear(layer.own_input->gate);
    layers[i].own_output = plan_linear(layer.own_input->output);
  }
  const formats::Matrix& stored_head = model.head ? *model.head : model.embedding;
  part = backends::head_part;
  plan(stored_head, options.head_type(stored_head), head);

  memory_ = base::Memory(aligned_bytes, base::Memory::Pages::huge);
  std::byte* next = memory_.data();
  for (const Job& job : jobs) {
    if (job.first_group == 0) job.target->data = std::exchange(next, next + base::round_up(job.target->bytes(), 64));
  }
  // Neighbouring jobs share pages, so those that run at the same time are taken from far apart.
  const std::size_t stretch = base::divide_up(jobs.size(), pool.size());
  pool.run(stretch * pool.size(), [&](std::size_t task, std::size_t /*thread*/) {
    const std::size_t index = task % pool.size() * stretch + task / pool.size();
    if (index >= jobs.size()) return;
    const auto& [source, target, first, groups, owner] = jobs[index];
    if (!pack(*source, *target, first, groups)) backends::report_unfit_weight(owner, target->type);
  });
}

}  // namespace dunnock::cpu
