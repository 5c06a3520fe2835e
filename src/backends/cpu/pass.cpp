#include "backends/cpu/pass.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/bidirectional_attention.h"
#include "backends/cpu/conformer.h"
#include "backends/cpu/projection.h"
#include "backends/cpu/recurrent.h"
#include "base/stopwatch.h"
#include "sampling/answer.h"

namespace dunnock::cpu {

using backends::Fault;

namespace {

/// Whether each sequence has just one token, and each is asked about.
bool is_plain_decode(std::span<const Slot> slots) {
  return std::ranges::all_of(slots, &Slot::is_queried) &&
         std::ranges::adjacent_find(slots, {}, &Slot::sequence) == slots.end();
}

}  // namespace

Pass::Pass(Machine& machine, const backends::Program& program, Weights& weights, KvFormat kv_format)
    : machine_(machine),
      program_(program),
      weights_(weights),
      width_(program.model.embedding.columns),
      kv_format_(kv_format),
      ropes_(program.ropes.begin(), program.ropes.end()),
      experts_(machine, weights) {}

void Pass::run(std::span<const Slot> slots, Projectors projectors) {
  projectors_ = std::move(projectors);
  slots_ = slots;
  plain_decode_ = is_plain_decode(slots);
  live_.resize(slots.size());
  std::iota(live_.begin(), live_.end(), 0);
  for (RopeTable& rope : ropes_) rope.prepare(machine_, slots);
  for (const backends::Step& step : program_.steps) {
    if (live_.empty()) return;
    std::visit([this](const auto& kind) { this->run(kind); }, step);
  }
}

void Pass::run(const steps::Embed& step) {
  // Where the head is the embedding, its packed rows serve and the file is not read again.
  std::function<void(std::size_t, float*)> read_token;
  if (!program_.model.head && !program_.model.pooled) {
    read_token = [this](std::size_t row, float* x) {
      const PackedMatrix& head = weights_.matrices.back();
      machine_.products.read_row(head.type, read_groups(head, row / group_rows, 1), row % group_rows, width_, x);
    };
  }
  residual_.reset(slots_.size(), width_);
  machine_.each_token(slots_.size(), [&](std::size_t index, std::size_t thread) {
    step.apply(slots_[index], residual_[index], read_token);
    add_embedding_term(machine_, thread, slots_[index], step.scale, residual_[index]);
  });
}

void Pass::run(const steps::EmbedPerLayer& step) {
  const models::LayerEmbedding& embedding = step.embedding;
  project(step.projection, input_, layer_inputs_);
  const std::size_t part = embedding.norm.weight.size();
  const std::size_t all = embedding.table.columns;
  machine_.each_token(slots_.size(), [&](std::size_t index, std::size_t thread) {
    float* x = layer_inputs_[index];
    machine_.rows.scale(x, 1 / std::sqrt(static_cast<float>(width_)), all);
    for (std::size_t first = 0; first < all; first += part)
      normalize(machine_.rows, embedding.norm, x + first, x + first);
    const Slot& slot = slots_[index];
    if (slot.embedding != nullptr && slot.block == nullptr) return;
    float* row = machine_.scratch(thread, all);
    embedding.table.read_rows(slot.block != nullptr ? embedding.media_row : static_cast<std::size_t>(slot.token), 1,
                              row);
    machine_.rows.add(x, row, std::sqrt(static_cast<float>(part)), all);
    machine_.rows.scale(x, std::sqrt(0.5F), all);
  });
}

void Pass::add_and_norm(const steps::AddAndNorm& step, std::size_t first, std::size_t count) {
  input_.reset(count, weights_[step.readers]);
  machine_.each_token(count, [&](std::size_t token, std::size_t thread) {
    float* x = residual_[first + token];
    if (const auto& add = step.add) {
      float* branch = branch_[first + token];
      if (add->norm != nullptr) normalize(machine_.rows, *add->norm, branch, branch);
      machine_.rows.add(x, branch, add->scale, width_);
      if (add->residual_scale != 1) machine_.rows.scale(x, add->residual_scale, width_);
      if (const float* part = add->media_values(slots_[live_[first + token]], width_))
        machine_.rows.add(x, part, 1, width_);
    }
    float* normalized = step.norm != nullptr && !step.in_place ? machine_.scratch(thread, width_) : x;
    if (step.norm != nullptr && !normalize(machine_.rows, *step.norm, x, normalized)) {
      report(Fault{Fault::Kind::not_finite, step.last_writer});
    }
    input_.set(machine_.rows, token, 0, width_, normalized);
  });
}

void Pass::project(backends::WeightRange matrices, const Activations& input, Rows<float>& output) {
  measure_inputs(weights_[matrices], input, {0, input.tokens()});
  terms_.prepare(machine_, matrices, input, slots_, live_);
  cpu::project(machine_, weights_[matrices], input, output, &terms_);
}

void Pass::run(const steps::Project& step) { project(step.matrices, input_, projected_); }

AttentionLayer Pass::layer_of(const steps::AttentionStep& step) const {
  return {step.layer, step.settings, step.rope ? &ropes_[*step.rope] : nullptr, slots_, projected_, kv_format_};
}

void Pass::run(const steps::WriteKv& step) {
  if (!plain_decode_) write_kv(machine_, layer_of(step));
}

void Pass::run(const steps::Attend& step) {
  const bool writes_kv = plain_decode_ && !step.settings.kv_source;
  if (step.settings.head_width % block_columns == 0) {  // Each head's result can be rounded on its own.
    hidden_.reset(live_.size(), weights_[step.output]);
    attention_.attend(machine_, layer_of(step), {live_, writes_kv, mixed_, &hidden_});
    project(step.output, hidden_, branch_);
  } else {
    attention_.attend(machine_, layer_of(step), {live_, writes_kv, mixed_, nullptr});
    run(steps::ProjectOutput{step.output});
  }
}

void Pass::run(const steps::AttendBothWays& step) {
  attend_both_ways(machine_, layer_of(step), step.queried_only, mixed_);
}

void Pass::run(const steps::AttendLocally& step) {
  attend_locally(machine_, step.settings, weights_[step.distance_key], slots_.size(), projected_, mixed_);
}

void Pass::run(const steps::ConvolveGated& step) {
  convolve_gated(machine_, step.settings, slots_.size(), projected_, mixed_);
}

template <class Mixer>
void Pass::run(const steps::Recur<Mixer>& step) {
  mixed_.reset(slots_.size(), step.mixer.output.weight.columns);
  const std::size_t first_state = slots_[0].sequence->store().layers[step.layer].first_state;
  mix(machine_, step.mixer, {slots_, first_state, projected_, mixed_});
}

void Pass::run(const steps::DropUnqueried& /*step*/) {
  std::erase_if(live_, [&](std::size_t slot) { return !slots_[slot].is_queried(); });
  residual_.keep(live_);
  projected_.keep(live_);
}

void Pass::run(const steps::ProjectOutput& step) {
  const Matrices output = weights_[step.matrix];
  hidden_.reset(live_.size(), output);
  machine_.each_token(live_.size(), [&](std::size_t token, std::size_t /*thread*/) {
    hidden_.set(machine_.rows, token, 0, output[0].columns, mixed_[live_[token]]);
  });
  project(step.matrix, hidden_, branch_);
}

template <class Work>
void Pass::streaming(std::size_t bytes, const Work& work) {
  if (tuner_.settled() || live_.size() > 1) return work();
  machine_.streaming = tuner_.current();
  const base::Stopwatch watch;
  work();
  tuner_.record(watch.seconds() / static_cast<double>(bytes));
  machine_.streaming = tuner_.current();
}

void Pass::run(const steps::FeedForward& step) {
  hidden_.reset(live_.size(), weights_[step.down]);
  measure_inputs(weights_[step.gate_up], input_, {0, input_.tokens()});
  streaming(bytes_of(weights_[step.gate_up]) + bytes_of(weights_[step.down]), [&] {
    terms_.prepare(machine_, step.gate_up, input_, slots_, live_);
    gate_up(machine_, weights_[step.gate_up], step.activation, input_, hidden_, &terms_);
    project(step.down, hidden_, branch_);
  });
}

void Pass::run(const steps::MixExperts& step) {
  streaming(step.settings.router.chosen * bytes_of(weights_[step.network(0)]),
            [&] { experts_.run(step, live_.size(), residual_, branch_); });
}

void Pass::run(const steps::GateLayerInput& step) {
  const Matrices output = weights_[step.output];
  const std::size_t part = output[0].columns;
  hidden_.reset(live_.size(), output);
  const auto activate = activation_kernel(machine_.rows, step.activation);
  machine_.each_token(live_.size(), [&](std::size_t token, std::size_t /*thread*/) {
    activate(projected_[token], layer_inputs_[live_[token]] + step.layer * part, part);
    hidden_.set(machine_.rows, token, 0, part, projected_[token]);
  });
  project(step.output, hidden_, branch_);
}

void Pass::run(const steps::Head& step) {
  constexpr std::size_t logit_rows = 36;  // Logits are made for this many tokens at a time.
  const std::size_t vocabulary = program_.head.weight.rows;
  steps::AddAndNorm norm = step.input;
  norm.in_place = true;  // For the second rounding.
  for (std::size_t first = 0; first < live_.size(); first += logit_rows) {
    const std::size_t count = std::min(logit_rows, live_.size() - first);
    add_and_norm(norm, first, count);
    measure_inputs(weights_[step.matrix], input_, {0, count});
    terms_.prepare(machine_, step.matrix, input_, slots_, std::span(live_).subspan(first));
    second_rounding_.extend(machine_, weights_[step.matrix], residual_, first, input_);
    cpu::project(machine_, weights_[step.matrix], input_, logits_, &terms_);
    second_rounding_.add(machine_, logits_, vocabulary);
    if (step.scale != 1 || step.cap != 0) {
      machine_.pool.run(count, [&](std::size_t row, std::size_t /*thread*/) {
        if (step.scale != 1) machine_.rows.scale(logits_[row], step.scale, vocabulary);
        if (step.cap != 0) machine_.rows.soft_cap(logits_[row], step.cap, vocabulary);
      });
    }
    questions_.clear();
    for (std::size_t row = 0; row < count; ++row) {
      for (Query& query : slots_[live_[first + row]].queries) questions_.emplace_back(&query, logits_[row]);
    }
    machine_.pool.run(questions_.size(), [&](std::size_t i, std::size_t /*thread*/) {
      const auto [query, logits] = questions_[i];
      if (!machine_.rows.all_finite(logits, vocabulary)) report(Fault{Fault::Kind::not_finite, backends::head_part});
      sampling::answer(*query, std::span(logits, vocabulary));
    });
  }
}

void Pass::run(const steps::Pool& step) {
  add_and_norm(step.input, 0, live_.size());
  // Each sum is kept in its answer, since a decoder's text may span several passes.
  std::vector<std::vector<float>*> means;
  for (std::size_t row = 0; row < live_.size(); ++row) {
    const Slot& slot = slots_[live_[row]];
    std::vector<float>& sum = slot.pooled_by->answer.hidden;
    machine_.rows.add(sum.data(), residual_[row], 1, width_);
    if (slot.queries.empty()) continue;
    machine_.rows.scale(sum.data(), 1 / static_cast<float>(slot.pooled_by->hidden), width_);
    means.push_back(&sum);
  }
  for (std::size_t layer = 0; layer < step.dense.size() && !means.empty(); ++layer) {
    const Matrices matrix = weights_[step.matrices].subspan(layer, 1);
    input_.reset(means.size(), matrix);
    for (std::size_t i = 0; i < means.size(); ++i) input_.set(machine_.rows, i, 0, matrix[0].columns, means[i]->data());
    cpu::project(machine_, matrix, input_, projected_);
    for (std::size_t i = 0; i < means.size(); ++i) {
      if (step.dense[layer].tanh) machine_.rows.soft_cap(projected_[i], 1, matrix[0].rows);
      means[i]->assign(projected_[i], projected_[i] + matrix[0].rows);
    }
  }
  for (const std::vector<float>* mean : means) {
    if (!machine_.rows.all_finite(mean->data(), mean->size()))
      report(Fault{Fault::Kind::not_finite, backends::head_part});
  }
}

}  // namespace dunnock::cpu
