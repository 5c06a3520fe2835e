#include "backends/shared/program.h"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <utility>

#include "backends/shared/outliers.h"
#include "base/fail.h"

namespace dunnock::backends {
namespace {

using Linears = std::initializer_list<const models::Linear*>;

void add_row(const formats::Matrix& table, std::size_t index, std::span<float> x) {
  std::vector<float> row(x.size());
  table.read_rows(index, 1, row.data());
  std::ranges::transform(x, row, x.begin(), std::plus());
}

class Lowering {
 public:
  Lowering(Program& program, const Options& options) : program_(program), options_(options) {
    for (std::size_t i = 0; i < program.model.layers.size(); ++i) {
      const auto* attention = std::get_if<models::Attention>(&program.model.layers[i].mixer);
      if (attention == nullptr || !attention->kv_source) last_storing_layer_ = i;
    }
  }

  void lower(const models::Description& model) {
    steps::Embed embed = {model.embedding, model.embedding_scale, model.position_embedding, model.type_embedding};
    // An encoder reads the same few rows again for every text.
    if (model.bidirectional && embed.positions) embed.positions = embed.positions->in_memory();
    if (embed.types) embed.types = embed.types->in_memory();
    emit(embed);
    if (model.layer_embedding) {
      norm(nullptr);
      emit(steps::EmbedPerLayer{*model.layer_embedding, read_input({&model.layer_embedding->projection})});
    }
    for (part_ = 0; index() < model.layers.size(); ++part_) lower(model.layers[index()]);

    part_ = head_part;
    if (model.pooled) return pool(*model.pooled);
    const WeightRange head = use({&program_.head});
    emit(steps::Head{{add_, &model.final_norm, last_writer_, head}, head, model.logit_scale, model.logit_cap});
  }

  void lower(const models::Tower& tower) {
    emit(steps::Embed{program_.model.embedding, 1, {}, {}});
    for (part_ = 0; index() < tower.layers.size(); ++part_) {
      const models::TowerLayer& layer = tower.layers[index()];
      for (const models::Branch& branch : layer.branches) {
        norm(&branch.before);
        std::visit([this](const auto& network) { this->lower(network); }, branch.network);
        add_to_residual(branch.after ? &*branch.after : nullptr, branch.scale);
      }
      if (layer.last_norm) settle(&*layer.last_norm);
      for (std::size_t i = 0; i < tower.projectors.size(); ++i) {
        if (tower.projectors[i].layer != index()) continue;
        settle(nullptr);
        emit(steps::HandOver{i});
      }
    }
  }

 private:
  /// Makes the addition that is waiting, and replaces the residual with its norm, if there is one.
  void settle(const models::Norm* norm) {
    emit(steps::AddAndNorm{std::exchange(add_, std::nullopt), norm, last_writer_, {}, true});
  }

  void lower(const models::Layer& layer) {
    norm(&layer.before_mixer);
    std::visit([this](const auto& mixer) { this->lower(mixer); }, layer.mixer);
    add_to_residual(layer.after_mixer ? &*layer.after_mixer : nullptr, layer.residual_scale);

    norm(layer.has_feed_forward() ? &layer.before_feed_forward : nullptr);
    if (layer.has_feed_forward()) lower(layer.feed_forward);
    if (layer.experts) mix_experts(layer, *layer.experts);
    add_to_residual(layer.after_feed_forward ? &*layer.after_feed_forward : nullptr, layer.residual_scale);

    if (const auto& own = layer.own_input) {
      norm(nullptr);
      emit(steps::Project{read_input({&own->gate})});
      emit(steps::GateLayerInput{index(), layer.feed_forward.activation, use({&own->output})});
      add_to_residual(&own->norm, 1);
    }
    add_->residual_scale = layer.output_scale;
    add_->media_part = index() + 1;
  }

  void lower(const models::Attention& attention) {
    const steps::AttentionStep step = {index(), attention, index_of(attention.rope)};
    if (attention.kv_source) {
      emit(steps::Project{read_input({&attention.query})});
    } else {
      emit(steps::Project{read_input({&attention.query, &attention.key, &attention.value})});
    }
    const WeightRange output = use({&attention.output});
    if (program_.model.bidirectional) {
      store(steps::AttendBothWays{step, index() == last_storing_layer_});
      emit(steps::ProjectOutput{output});
    } else {
      if (!attention.kv_source) store(steps::WriteKv{step});
      emit(steps::Attend{step, output});
    }
  }

  void lower(const models::LocalAttention& attention) {
    emit(steps::Project{read_input({&attention.query, &attention.key, &attention.value})});
    emit(steps::AttendLocally{attention, use({&attention.distance_key})});
    emit(steps::ProjectOutput{use({&attention.output})});
  }

  void lower(const models::GatedConvolution& mixer) {
    emit(steps::Project{read_input({&mixer.input})});
    emit(steps::ConvolveGated{mixer});
    emit(steps::ProjectOutput{use({&mixer.output})});
  }

  void lower(const models::ShortConvolution& mixer) { recur(mixer, {&mixer.input}); }
  void lower(const models::DeltaNet& mixer) { recur(mixer, {&mixer.input, &mixer.gate, &mixer.strength, &mixer.step}); }

  template <class Mixer>
  void recur(const Mixer& mixer, Linears inputs) {
    emit(steps::Project{read_input(inputs)});
    store(steps::Recur<Mixer>{index(), mixer});
    emit(steps::ProjectOutput{use({&mixer.output})});
  }

  void lower(const models::FeedForward& network) {
    const WeightRange gate_up = network.gate ? read_input({&*network.gate, &network.up}) : read_input({&network.up});
    emit(steps::FeedForward{gate_up, use({&network.down}), network.activation});
  }

  void mix_experts(const models::Layer& layer, const models::Experts& experts) {
    // A rounded router would pick other experts, and is too small to save anything.
    WeightRange router = use_as_stored(experts.router.linear);
    if (experts.shared_gate) router.count += use_as_stored(*experts.shared_gate).count;
    const WeightRange networks = {program_.weights.size(), 3 * experts.networks.size()};
    for (const models::FeedForward& network : experts.networks) use({&*network.gate, &network.up, &network.down});
    for (Weight& weight : std::span(program_.weights).subspan(networks.first)) {
      weight.routed = true;
      weight.adaptable = false;
    }
    const models::Norm& before = experts.norms ? experts.norms->before : layer.before_feed_forward;
    const models::Norm& before_router = experts.norms ? experts.norms->before_router : before;
    emit(steps::MixExperts{experts, before_router, before, layer.has_feed_forward(), part_, router, networks});
  }

  /// Dense layers run once for each text, so they stay as they are stored.
  void pool(const std::vector<models::Dense>& dense) {
    const WeightRange matrices = {program_.weights.size(), dense.size()};
    for (const models::Dense& layer : dense) use_as_stored(layer.linear);
    emit(steps::Pool{{add_, &program_.model.final_norm, last_writer_, {}, true}, dense, matrices});
  }

  /// The addition waits for the norm that follows it.
  void add_to_residual(const models::Norm* norm, float scale) {
    add_ = {norm, scale};
    last_writer_ = part_;
  }
  void norm(const models::Norm* norm) {
    emit(steps::AddAndNorm{add_, norm, last_writer_, {}, program_.model.post_norm});
  }

  formats::TensorType type_of(const formats::Matrix& matrix) const {
    if (!options_.quantize || matrix.columns % formats::type_info(*options_.quantize).block_values != 0)
      return matrix.type;
    if (part_ != head_part) return *options_.quantize;
    // The head suffers most from coarse steps, so it goes no lower than Q8_0 unless it was stored so.
    return formats::type_info(matrix.type).block_values > 1 ? matrix.type : formats::TensorType::q8_0;
  }

  Encoding encoding_of(const formats::Matrix& matrix) const {
    if (!options_.recipe) return {type_of(matrix)};
    Encoding wanted = options_.recipe(matrix);
    // Rounding a second time is not worth it where it saves nothing.
    const auto bytes = [&](formats::TensorType type) { return formats::stored_bytes(type, matrix.columns); };
    const bool saves = formats::type_info(wanted.type).block_values > 1 && bytes(wanted.type) < bytes(matrix.type);
    return saves ? wanted : Encoding{matrix.type};
  }

  WeightRange use(Linears linears) {
    for (const models::Linear* linear : linears) {
      auto [type, importance] = encoding_of(linear->weight);
      program_.weights.push_back({.linear = *linear, .type = type, .part = part_, .importance = std::move(importance)});
    }
    return {program_.weights.size() - linears.size(), linears.size()};
  }

  WeightRange use_as_stored(const models::Linear& linear) {
    program_.weights.push_back({.linear = linear, .type = linear.weight.type, .part = part_, .adaptable = false});
    return {program_.weights.size() - 1, 1};
  }

  /// For matrices that take the result of the norm just before.
  WeightRange read_input(Linears linears) {
    const WeightRange range = use(linears);
    for (Weight& weight : std::span(program_.weights).subspan(range.first)) weight.outliers = program_.outliers;
    return std::get<steps::AddAndNorm>(program_.steps.back()).readers = range;
  }

  std::optional<std::size_t> index_of(const std::optional<models::Rope>& rope) {
    if (!rope) return {};
    std::vector<models::Rope>& ropes = program_.ropes;
    if (std::ranges::count(ropes, *rope) == 0) ropes.push_back(*rope);
    return std::ranges::find(ropes, *rope) - ropes.begin();
  }

  std::size_t index() const { return static_cast<std::size_t>(part_); }
  void emit(const Step& step) { program_.steps.push_back(step); }

  /// Emits a step that passes each token's state on to other tokens.
  void store(const Step& step) {
    emit(step);
    if (index() == last_storing_layer_) emit(steps::DropUnqueried{});
  }

  Program& program_;
  const Options& options_;
  std::optional<std::size_t> last_storing_layer_;  // None in a tower, whose every cell is wanted.
  Part part_ = embedding_part;
  Part last_writer_ = embedding_part;
  std::optional<steps::Add> add_;
};

}  // namespace

Program::Program(models::Description description, const Options& options)
    : model(std::move(description)), head{model.head.value_or(model.embedding)}, outliers(outlier_channels(model)) {
  if (model.layers.empty()) fail(ErrorKind::invalid_argument, "a model needs at least one layer");
  Lowering(*this, options).lower(model);
}

Program::Program(const models::Tower& tower, const Options& options)
    : model{.embedding = {.columns = tower.width}, .bidirectional = true} {
  Lowering(*this, options).lower(tower);
}

void steps::Embed::apply(const Slot& slot, float* residual,
                         const std::function<void(std::size_t, float*)>& read_token) const {
  const std::span<float> x(residual, tokens.columns);
  if (slot.embedding != nullptr) {
    std::copy_n(slot.embedding, x.size(), residual);
  } else {
    const auto row = static_cast<std::size_t>(slot.token);
    if (read_token) {
      read_token(row, residual);
    } else {
      tokens.read_rows(row, 1, residual);
    }
    for (float& value : x) value *= scale;
  }
  if (types) add_row(*types, types->rows == 1 ? 0 : slot.type, x);
  if (positions) add_row(*positions, slot.position, x);
}

}  // namespace dunnock::backends
