#include "backends/cuda/pass.h"

#include <algorithm>
#include <limits>

#include "base/memory.h"
#include "dunnock/error.h"

namespace dunnock::cuda {
namespace {

// Passes this small come again and again, and launching their kernels one by one would take longer than running them.
constexpr int max_graph_slots = 64;
constexpr std::size_t max_graphs = 256;

constexpr backends::Fault no_fault;

const models::Attention& attention_of(const models::Layer& layer) { return std::get<models::Attention>(layer.mixer); }

}  // namespace

Pass::Pass(const Weights& weights, const backends::KvStore& store)
    : weights_(weights),
      store_(store),
      width_(static_cast<int>(weights.model.embedding.columns)),
      branch_stride_(static_cast<int>(base::round_up(width_, group_rows))),
      sharing_(static_cast<int>(attention_of(weights.model.layers[0]).heads /
                                attention_of(weights.model.layers[0]).kv_heads)),
      answerer_(stream_, weights.model.head.value_or(weights.model.embedding).rows) {
  static_assert(max_slots % product_tokens == 0 && Answerer::max_queries <= max_slots);
  stream_.upload(fault_.data(), &no_fault, sizeof no_fault);
  slots_.device.reserve(max_slots);
  tiles_.device.reserve(max_slots * base::divide_up(sharing_, group_rows));
  x_.device.reserve(max_slots * width_);
  logits_.reserve(Answerer::max_queries * weights.head.groups * group_rows);
  branch_.reserve(max_slots * branch_stride_);
  input_.reserve(max_slots * weights.head.steps * step_columns);
  for (std::size_t i = 0; i < weights.layers.size(); ++i) {
    const DeviceLayer& layer = weights.layers[i];
    const std::size_t padded_width = store.groups[store.layers[i].group].padded_width;
    projected_.reserve(max_slots * layer.projected_rows);
    head_queries_.reserve(max_slots * attention_of(weights.model.layers[i]).heads * padded_width);
    hidden_.reserve(max_slots * std::max(layer.mixer_output.steps, layer.down.steps) * step_columns);
  }
}

void Pass::add(const Run& run, const backends::PagedSequence& sequence, std::size_t first, std::size_t count) {
  const int first_slot = slots_.size();
  const std::size_t first_position = sequence.size() + first;
  for (std::size_t i = 0; i < count; ++i) {
    slots_.host.push_back({.position = static_cast<int>(first_position + i)});
    first_pages_.push_back(pages_.host.size());
    embed(run, first + i, first_position + i);
  }
  for (std::size_t page = 0; page * page_tokens < first_position + count; ++page) {
    for (std::size_t group = 0; group < store_.groups.size(); ++group)
      pages_.host.push_back(sequence.page(group, page));
  }
  const int head_queries = static_cast<int>(count) * sharing_;
  for (int query = 0; query < head_queries; query += group_rows) {
    tiles_.host.push_back({first_slot, query, std::min(group_rows, head_queries - query)});
  }
  for (Query& query : run.queries) {
    if (query.index < first || query.index >= first + count) continue;
    queries_.push_back(&query);
    queried_slots_.host.push_back(first_slot + static_cast<int>(query.index - first));
  }
}

// On the host, so that the tables take no room on the device.
void Pass::embed(const Run& run, std::size_t index, std::size_t position) {
  const models::Description& model = weights_.model;
  x_.host.resize(x_.host.size() + width_);
  const std::span<float> x = std::span(x_.host).last(width_);
  if (run.embeddings.empty()) {
    model.embedding.read_rows(run.tokens[index], 1, x.data());
    for (float& value : x) value *= model.embedding_scale;
  } else {
    std::copy_n(&run.embeddings[index * width_], width_, x.begin());
  }
  if (!model.position_embedding) return;
  std::vector<float> place(width_);
  model.position_embedding->read_rows(position, 1, place.data());
  std::ranges::transform(x, place, x.begin(), std::plus());
}

void Pass::run() {
  if (slots_.host.empty()) return;
  Half* const* pages = pages_.upload(stream_);
  for (std::size_t i = 0; i < first_pages_.size(); ++i) slots_.host[i].pages = pages + first_pages_[i];
  slots_.upload(stream_);
  tiles_.upload(stream_);
  x_.upload(stream_);
  queried_slots_.upload(stream_);

  if (slots_.size() > max_graph_slots) {
    queue_layers();
  } else {
    queue_layers_as_graph();
  }
  answer_queries();
  clear();
}

backends::Fault Pass::finish() {
  clear();
  backends::Fault fault;
  stream_.download(&fault, fault_.data(), sizeof fault);
  if (fault.kind != backends::Fault::Kind::none) stream_.upload(fault_.data(), &no_fault, sizeof no_fault);
  return fault;
}

void Pass::clear() {
  slots_.host.clear();
  tiles_.host.clear();
  x_.host.clear();
  pages_.host.clear();
  first_pages_.clear();
  queries_.clear();
  queried_slots_.host.clear();
}

// Each branch is added to x by the norm that comes after it.
void Pass::queue_layers() {
  for (std::size_t layer = 0; layer < weights_.layers.size(); ++layer) {
    const Norm& norm = weights_.layers[layer].before_mixer;
    launch(stream_, layer == 0 ? normalization(norm) : after_layer(layer - 1, norm));
    attend(layer);
    feed_forward(layer);
  }
}

void Pass::queue_layers_as_graph() {
  const std::pair shape = {slots_.size(), tiles_.size()};
  if (!graphs_.contains(shape)) {
    if (graphs_.size() == max_graphs) graphs_.clear();
    try {
      graphs_.emplace(shape, stream_.record([this] { queue_layers(); }));
    } catch (const Error&) {
      // Another library that waits for the whole device spoils a recording. A real fault comes up again here.
      queue_layers();
      return;
    }
  }
  graphs_.at(shape)();
}

Normalization Pass::normalization(const Norm& norm) const {
  return {.tokens = slots_.size(),
          .width = width_,
          .x = x_.device.data(),
          .norm = norm,
          .input = input_.data(),
          .alarm = {fault_.data(), backends::embedding_part}};
}

Normalization Pass::after_layer(std::size_t layer, const Norm& norm) const {
  Normalization work = normalization(norm);
  work.alarm.part = static_cast<backends::Part>(layer);
  work.branch = branch_.data();
  work.branch_stride = branch_stride_;
  work.branch_norm = weights_.layers[layer].after_feed_forward;
  work.branch_scale = weights_.model.layers[layer].residual_scale;
  return work;
}

void Pass::project(const Matrix& matrix, const Bfloat* input, float* output, int stride) {
  launch(stream_,
         Product{.matrix = matrix, .input = input, .tokens = slots_.size(), .floats = output, .stride = stride});
}

void Pass::attend(std::size_t layer) {
  const DeviceLayer& own = weights_.layers[layer];
  const models::Attention& settings = attention_of(weights_.model.layers[layer]);
  float* output = projected_.data();
  for (const Matrix& matrix : own.mixer_inputs) {
    project(matrix, input_.data(), output, own.projected_rows);
    output += matrix.groups * group_rows;
  }
  const backends::KvStore::Place& place = store_.layers[layer];
  const Heads heads = {
      .count = static_cast<int>(settings.heads),
      .kv_count = static_cast<int>(settings.kv_heads),
      .width = static_cast<int>(settings.head_width),
      .padded_width = static_cast<int>(store_.groups[place.group].padded_width),
      .page_groups = static_cast<int>(store_.groups.size()),
      .page_group = static_cast<int>(place.group),
      .first_in_page = static_cast<int>(place.first_head),
      .slots = slots_.device.data(),
      .queries = head_queries_.data(),
  };
  launch(stream_, Placement{slots_.size(),
                            heads,
                            projected_.data(),
                            own.projected_rows,
                            own.first_key,
                            own.first_value,
                            own.query_norm,
                            own.key_norm,
                            own.rope,
                            {fault_.data(), static_cast<backends::Part>(layer)}});
  const auto window = static_cast<int>(std::min<std::size_t>(settings.window, std::numeric_limits<int>::max()));
  launch(stream_, Attention{heads, tiles_.device.data(), tiles_.size(), settings.scale, window, hidden_.data()});
  project(own.mixer_output, hidden_.data(), branch_.data(), branch_stride_);
}

void Pass::feed_forward(std::size_t layer) {
  const DeviceLayer& own = weights_.layers[layer];
  const models::FeedForward& settings = weights_.model.layers[layer].feed_forward;
  Normalization after_mixer = after_layer(layer, own.before_feed_forward);
  after_mixer.branch_norm = own.after_mixer;
  launch(stream_, after_mixer);
  launch(stream_, Product{
                      .matrix = own.up,
                      .input = input_.data(),
                      .tokens = slots_.size(),
                      .result = settings.gate ? Product::Result::gated : Product::Result::activated,
                      .hidden = hidden_.data(),
                      .gelu = settings.activation == models::Activation::gelu_tanh,
                  });
  project(own.down, hidden_.data(), branch_.data(), branch_stride_);
}

void Pass::answer_queries() {
  const int stride = weights_.head.groups * group_rows;
  for (std::size_t first = 0; first < queries_.size(); first += Answerer::max_queries) {
    const std::size_t count = std::min(Answerer::max_queries, queries_.size() - first);
    Normalization last = after_layer(weights_.layers.size() - 1, weights_.final_norm);
    last.tokens = static_cast<int>(count);
    last.rows = queried_slots_.device.data() + first;
    float* logits = logits_.data();
    launch(stream_, last);
    launch(stream_, Product{.matrix = weights_.head,
                            .input = last.input,
                            .tokens = last.tokens,
                            .floats = logits,
                            .stride = stride,
                            .scale = weights_.model.logit_scale,
                            .alarm = {fault_.data(), backends::head_part}});
    answerer_.answer(std::span(queries_).subspan(first, count), logits, stride);
  }
}

}  // namespace dunnock::cuda
