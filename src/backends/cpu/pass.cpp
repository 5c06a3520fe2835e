#include "backends/cpu/pass.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backends/cpu/norm.h"
#include "backends/cpu/projection.h"
#include "backends/cpu/recurrent.h"
#include "sampling/answer.h"

namespace dunnock::cpu {
namespace {

// Logits are made for this many tokens at a time.
constexpr std::size_t logit_rows = 36;

const models::Norm* pointer_to(const std::optional<models::Norm>& norm) { return norm ? &*norm : nullptr; }

/// Moves the rows that `kept` lists, in ascending order, to the top.
void keep_rows(const Rows<float>& rows, std::span<const std::size_t> kept, std::size_t columns) {
  for (std::size_t row = 0; row < kept.size(); ++row) {
    if (row != kept[row]) std::copy_n(rows[kept[row]], columns, rows[row]);
  }
}

}  // namespace

Pass::Pass(Machine& machine, const Weights& weights)
    : machine_(machine), weights_(weights), width_(weights.model.embedding.columns) {
  rotations_.reserve(weights.layers.size());
  for (const models::Layer& layer : weights.model.layers) {
    const auto* attention = std::get_if<models::Attention>(&layer.mixer);
    if (attention == nullptr || !attention->kv_source) last_remembering_layer_ = layer_rotations_.size();
    if (attention == nullptr) {
      layer_rotations_.push_back(nullptr);
      continue;
    }
    const std::optional<models::Rope>& rope = attention->rope;
    auto same =
        std::find_if(rotations_.begin(), rotations_.end(), [&](const Rotation& other) { return other.rope() == rope; });
    if (rope && same == rotations_.end()) same = rotations_.emplace(same, *rope);
    layer_rotations_.push_back(rope ? &*same : nullptr);
  }
}

void Pass::run(std::span<const Slot> slots) {
  slots_ = slots;
  live_.resize(slots.size());
  std::iota(live_.begin(), live_.end(), 0);
  for (Rotation& rotation : rotations_) rotation.prepare(machine_, slots);
  embed();
  if (weights_.model.layer_embedding) embed_for_layers(*weights_.model.layer_embedding);
  for (std::size_t layer = 0; layer < weights_.layers.size(); ++layer) {
    mix(layer);
    if (live_.empty()) return;
    feed_forward(layer);
    if (weights_.model.layers[layer].own_input) add_own_input(layer);
    stream_scale_ = weights_.model.layers[layer].output_scale;
  }
  answer_queries();
}

void Pass::embed() {
  const models::Description& model = weights_.model;
  const PackedMatrix& tied = weights_.head;
  stream_.reset(slots_.size(), width_);
  branch_pending_ = false;
  last_writer_ = backends::embedding_part;
  machine_.each_token(slots_.size(), [&](std::size_t index, std::size_t thread) {
    const Slot& slot = slots_[index];
    const auto row = static_cast<std::size_t>(slot.token);
    float* x = stream_[index];
    if (slot.embedding != nullptr) {
      std::copy_n(slot.embedding, width_, x);
    } else {
      if (model.head) {
        model.embedding.read_rows(row, 1, x);
      } else {
        machine_.products.read_row(tied.type, tied.data + row / group_rows * tied.group_bytes, row % group_rows, width_,
                                   x);
      }
      machine_.rows.scale(x, model.embedding_scale, width_);
    }
    if (model.position_embedding) {
      float* place = machine_.scratch(thread, width_);
      model.position_embedding->read_rows(slot.position, 1, place);
      machine_.rows.add(x, place, 1, width_);
    }
  });
}

void Pass::embed_for_layers(const models::LayerEmbedding& embedding) {
  const std::array projection = {weights_.layer_projection};
  prepare_input(nullptr, projection, 0, slots_.size());
  project(machine_, projection, input_, layer_inputs_);
  const std::size_t part = embedding.norm.weight.size();
  const std::size_t all = embedding.table.columns;
  machine_.each_token(slots_.size(), [&](std::size_t index, std::size_t thread) {
    float* x = layer_inputs_[index];
    machine_.rows.scale(x, 1 / std::sqrt(static_cast<float>(width_)), all);
    for (std::size_t first = 0; first < all; first += part)
      normalize(machine_.rows, embedding.norm, x + first, x + first);
    if (slots_[index].embedding != nullptr) return;
    float* row = machine_.scratch(thread, all);
    embedding.table.read_rows(static_cast<std::size_t>(slots_[index].token), 1, row);
    machine_.rows.add(x, row, std::sqrt(static_cast<float>(part)), all);
    machine_.rows.scale(x, std::sqrt(0.5F), all);
  });
}

void Pass::prepare_input(const models::Norm* norm, Matrices readers, std::size_t first, std::size_t count) {
  input_.reset(count, readers);
  machine_.each_token(count, [&](std::size_t token, std::size_t thread) {
    float* x = stream_[first + token];
    if (branch_pending_) {
      float* branch = branch_[first + token];
      if (branch_norm_ != nullptr) normalize(machine_.rows, *branch_norm_, branch, branch);
      machine_.rows.add(x, branch, branch_scale_, width_);
      if (stream_scale_ != 1) machine_.rows.scale(x, stream_scale_, width_);
    }
    float* normalized = norm != nullptr ? machine_.scratch(thread, width_) : x;
    if (norm != nullptr && !normalize(machine_.rows, *norm, x, normalized)) {
      backends::report({backends::Fault::Kind::not_finite, last_writer_});
    }
    input_.set(machine_.rows, token, 0, width_, normalized);
  });
}

void Pass::mix(std::size_t layer, const models::Attention& settings) {
  const AttentionLayer attention = {layer, settings, layer_rotations_[layer], slots_, projected_};
  if (!settings.kv_source) remember(machine_, attention);
  keep_queried_slots(layer);
  if (!live_.empty()) attender_.attend(machine_, attention, live_, mixed_);
}

template <class Recurrent>
void Pass::mix(std::size_t layer, const Recurrent& settings) {
  mixed_.reset(slots_.size(), settings.output.weight.columns);
  const std::size_t first_state = slots_[0].sequence->store().layers[layer].first_state;
  cpu::mix(machine_, settings, {slots_, first_state, projected_, mixed_});
  keep_queried_slots(layer);
  keep_rows(mixed_, live_, settings.output.weight.columns);
}

void Pass::mix(std::size_t layer) {
  const models::Layer& settings = weights_.model.layers[layer];
  const PackedLayer& packed = weights_.layers[layer];
  prepare_input(&settings.before_mixer, packed.mixer_inputs, 0, live_.size());
  project(machine_, packed.mixer_inputs, input_, projected_);
  std::visit([this, layer](const auto& mixer) { this->mix(layer, mixer); }, settings.mixer);
  if (live_.empty()) return;

  const std::array output = {packed.mixer_output};
  hidden_.reset(live_.size(), output);
  machine_.each_token(live_.size(), [&](std::size_t token, std::size_t /*thread*/) {
    hidden_.set(machine_.rows, token, 0, packed.mixer_output->columns, mixed_[token]);
  });
  project(machine_, output, hidden_, branch_);
  branch_pending_ = true;
  last_writer_ = static_cast<backends::Part>(layer);
  branch_norm_ = pointer_to(settings.after_mixer);
  branch_scale_ = settings.residual_scale;
  stream_scale_ = 1;
}

void Pass::feed_forward(std::size_t layer) {
  const models::Layer& settings = weights_.model.layers[layer];
  const PackedLayer& packed = weights_.layers[layer];
  const std::array readers = {packed.up, packed.gate != nullptr ? packed.gate : packed.up};
  prepare_input(&settings.before_feed_forward, readers, 0, live_.size());
  expand(machine_, packed, settings.feed_forward.activation, input_, hidden_);
  project(machine_, std::array{packed.down}, hidden_, branch_);
  branch_norm_ = pointer_to(settings.after_feed_forward);
}

void Pass::add_own_input(std::size_t layer) {
  const models::Layer& settings = weights_.model.layers[layer];
  const std::array gate = {weights_.layers[layer].own_gate};
  const std::array output = {weights_.layers[layer].own_output};
  const std::size_t part = gate[0]->rows;
  prepare_input(nullptr, gate, 0, live_.size());
  project(machine_, gate, input_, projected_);
  hidden_.reset(live_.size(), output);
  const auto activate = activation_kernel(machine_.rows, settings.feed_forward.activation);
  machine_.each_token(live_.size(), [&](std::size_t token, std::size_t /*thread*/) {
    activate(projected_[token], layer_inputs_[live_[token]] + layer * part, part);
    hidden_.set(machine_.rows, token, 0, part, projected_[token]);
  });
  project(machine_, output, hidden_, branch_);
  branch_norm_ = &settings.own_input->norm;
  branch_scale_ = 1;
}

// Once the last state is stored, nothing depends on the other tokens.
void Pass::keep_queried_slots(std::size_t layer) {
  if (layer != last_remembering_layer_) return;
  std::erase_if(live_, [&](std::size_t slot) { return slots_[slot].queries.empty(); });
  keep_rows(stream_, live_, width_);
}

void Pass::answer_queries() {
  const std::array head = {&weights_.head};
  const std::size_t vocabulary = weights_.head.rows;
  for (std::size_t first = 0; first < live_.size(); first += logit_rows) {
    const std::size_t count = std::min(logit_rows, live_.size() - first);
    prepare_input(&weights_.model.final_norm, head, first, count);
    project(machine_, head, input_, logits_);
    if (const models::Description& model = weights_.model; model.logit_scale != 1 || model.logit_cap != 0) {
      machine_.pool.run(count, [&](std::size_t row, std::size_t /*thread*/) {
        if (model.logit_scale != 1) machine_.rows.scale(logits_[row], model.logit_scale, vocabulary);
        if (model.logit_cap != 0) machine_.rows.soft_cap(logits_[row], model.logit_cap, vocabulary);
      });
    }
    questions_.clear();
    for (std::size_t row = 0; row < count; ++row) {
      for (Query& query : slots_[live_[first + row]].queries) questions_.emplace_back(&query, logits_[row]);
    }
    machine_.pool.run(questions_.size(), [&](std::size_t i, std::size_t /*thread*/) {
      if (!machine_.rows.all_finite(questions_[i].second, vocabulary)) {
        backends::report({backends::Fault::Kind::not_finite, backends::head_part});
      }
      sampling::answer(*questions_[i].first, std::span(questions_[i].second, vocabulary));
    });
  }
}

}  // namespace dunnock::cpu
