#include "backends/cpu/pass.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/norm.h"
#include "backends/cpu/projection.h"
#include "sampling/answer.h"

namespace dunnock::cpu {
namespace {

// Logits are made for this many tokens at a time.
constexpr std::size_t logit_rows = 36;

const models::Norm* pointer_to(const std::optional<models::Norm>& norm) { return norm ? &*norm : nullptr; }

}  // namespace

Pass::Pass(Machine& machine, const Weights& weights)
    : machine_(machine), weights_(weights), width_(weights.model.embedding.columns) {
  rotations_.reserve(weights.layers.size());
  for (const models::Layer& layer : weights.model.layers) {
    const std::optional<models::Rope>& rope = std::get<models::Attention>(layer.mixer).rope;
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
  for (std::size_t layer = 0; layer < weights_.layers.size(); ++layer) {
    attend(layer);
    if (live_.empty()) return;
    feed_forward(layer);
  }
  answer_queries();
}

void Pass::embed() {
  const models::Description& model = weights_.model;
  const PackedMatrix& tied = weights_.head;
  stream_.reset(slots_.size(), width_);
  branch_pending_ = false;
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

void Pass::prepare_input(const models::Norm& norm, Matrices readers, std::size_t first, std::size_t count) {
  input_.reset(count, readers);
  machine_.each_token(count, [&](std::size_t token, std::size_t thread) {
    float* x = stream_[first + token];
    if (branch_pending_) {
      float* branch = branch_[first + token];
      if (branch_norm_ != nullptr) normalize(machine_.rows, *branch_norm_, branch, branch);
      machine_.rows.add(x, branch, branch_scale_, width_);
    }
    float* normalized = machine_.scratch(thread, width_);
    normalize(machine_.rows, norm, x, normalized);
    input_.set(machine_.rows, token, 0, width_, normalized);
  });
}

void Pass::attend(std::size_t layer) {
  const models::Layer& settings = weights_.model.layers[layer];
  const PackedLayer& packed = weights_.layers[layer];
  const std::array inputs = {&packed.query, &packed.key, &packed.value};
  prepare_input(settings.before_mixer, inputs, 0, live_.size());
  project(machine_, inputs, input_, projected_);

  const AttentionLayer attention = {layer, std::get<models::Attention>(settings.mixer), layer_rotations_[layer], slots_,
                                    projected_};
  remember(machine_, attention);
  if (layer + 1 == weights_.layers.size()) keep_queried_slots();
  if (live_.empty()) return;
  attender_.attend(machine_, attention, live_, attended_);

  const std::array output = {&packed.output};
  hidden_.reset(live_.size(), output);
  machine_.each_token(live_.size(), [&](std::size_t token, std::size_t /*thread*/) {
    hidden_.set(machine_.rows, token, 0, packed.output.columns, attended_[token]);
  });
  project(machine_, output, hidden_, branch_);
  branch_pending_ = true;
  branch_norm_ = pointer_to(settings.after_mixer);
  branch_scale_ = settings.residual_scale;
}

void Pass::feed_forward(std::size_t layer) {
  const models::Layer& settings = weights_.model.layers[layer];
  const PackedLayer& packed = weights_.layers[layer];
  prepare_input(settings.before_feed_forward, std::array{&packed.up, packed.gate ? &*packed.gate : &packed.up}, 0,
                live_.size());
  expand(machine_, packed, settings.feed_forward.activation, input_, hidden_);
  project(machine_, std::array{&packed.down}, hidden_, branch_);
  branch_norm_ = pointer_to(settings.after_feed_forward);
}

// Once the last keys and values are stored, nothing depends on the other tokens.
void Pass::keep_queried_slots() {
  std::erase_if(live_, [&](std::size_t slot) { return slots_[slot].queries.empty(); });
  for (std::size_t row = 0; row < live_.size(); ++row) {
    if (row != live_[row]) std::copy_n(stream_[live_[row]], width_, stream_[row]);
  }
}

void Pass::answer_queries() {
  const std::array head = {&weights_.head};
  const std::size_t vocabulary = weights_.head.rows;
  for (std::size_t first = 0; first < live_.size(); first += logit_rows) {
    const std::size_t count = std::min(logit_rows, live_.size() - first);
    prepare_input(weights_.model.final_norm, head, first, count);
    project(machine_, head, input_, logits_);
    questions_.clear();
    for (std::size_t row = 0; row < count; ++row) {
      if (weights_.model.logit_scale != 1) machine_.rows.scale(logits_[row], weights_.model.logit_scale, vocabulary);
      for (Query& query : slots_[live_[first + row]].queries) questions_.emplace_back(&query, logits_[row]);
    }
    machine_.pool.run(questions_.size(), [&](std::size_t i, std::size_t /*thread*/) {
      sampling::answer(*questions_[i].first, std::span(questions_[i].second, vocabulary));
    });
  }
}

}  // namespace dunnock::cpu
