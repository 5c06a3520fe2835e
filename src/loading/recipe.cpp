#include "loading/recipe.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace dunnock::loading {
namespace {

using formats::TensorType;
using models::GgufPlan;

struct Mixture {
  TensorType body;
  TensorType head;          ///< Errors in the head reach the logits undamped.
  std::uint32_t file_type;  ///< GGUF's number.
  TensorType finer = body;  ///< For the matrices that suffer most.
  /// The bytes to spend on those, as a share of what all value and down projections would take. These shares keep a
  /// file within the size that llama.cpp gives one of the same name.
  double share = 0;
};

Mixture mixture_of(WeightType type) {
  using enum TensorType;
  switch (type) {
    case WeightType::f16:
      return {f16, f16, 1};
    case WeightType::q4_0:
      return {q4_0, q8_0, 2};
    case WeightType::q4_k_m:
      return {q4_k, q6_k, 15, q6_k, 0.45};
    case WeightType::q5_k_m:
      return {q5_k, q6_k, 17, q6_k, 0.45};
    case WeightType::q6_k:
      return {q6_k, q6_k, 18};
    case WeightType::iq4_xs:
      return {iq4_xs, q6_k, 30, q5_k, 0.1};
    case WeightType::q8_0:
      break;
  }
  return {q8_0, q8_0, 7};
}

/// For rows that are no whole blocks of `type`, one with smaller blocks and at least as many bits.
TensorType fitting(TensorType type, std::size_t columns) {
  using enum TensorType;
  if (columns % formats::type_info(type).block_values == 0) return type;
  if (columns % formats::type_info(q8_0).block_values != 0) return f16;
  return type == q4_k ? q5_0 : type == q5_k ? q5_1 : type == iq4_xs ? iq4_nl : q8_0;
}

/// A tensor of weights, with the type that it gets so far.
struct Choice {
  std::string_view name;
  std::vector<formats::Matrix> matrices;  ///< One for each expert, or just one.
  TensorType type;
  bool settled = false;

  bool in_layer() const { return name.starts_with("blk."); }
  bool is(std::string_view role) const { return in_layer() && name.find(role) != std::string_view::npos; }

  std::size_t layer() const {
    std::size_t index = 0;
    std::from_chars(name.data() + 4, name.data() + name.size(), index);
    return index;
  }

  std::size_t bytes_as(TensorType wanted) const {
    const formats::Matrix& shape = matrices[0];
    return matrices.size() * shape.rows * formats::stored_bytes(fitting(wanted, shape.columns), shape.columns);
  }
};

std::vector<Choice> first_choices(const models::Reading& reading, const Mixture& mixture) {
  const std::string_view head = reading.description.head ? "output.weight" : "token_embd.weight";
  const auto is_mxfp4 = [](const formats::Matrix& matrix) { return matrix.type == TensorType::mxfp4; };
  std::vector<Choice> choices;
  for (const auto& [name, values, rows] : reading.plan.tensors) {
    const auto* weights = std::get_if<GgufPlan::Weights>(&values);
    if (weights == nullptr) continue;
    if (weights->exact) {
      choices.push_back({name, weights->matrices, TensorType::f32, true});
    } else if (weights->stacked && mixture.body != TensorType::f16 &&
               std::ranges::all_of(weights->matrices, is_mxfp4)) {
      // Such experts were trained in their four bits, so any other blocks would be larger or worse.
      choices.push_back({name, weights->matrices, TensorType::mxfp4, true});
    } else {
      choices.push_back({name, weights->matrices, name == head ? mixture.head : mixture.body});
    }
  }
  return choices;
}

/// Gives the finer type to the value projections, then to what every token uses in a mixture of experts, and then to
/// down projections from the outermost layers inwards, while the bytes last.
void spend_spare_bytes(std::vector<Choice>& choices, const Mixture& mixture, std::size_t layers) {
  const bool has_experts = std::ranges::any_of(choices, [](const Choice& choice) { return choice.is("_exps."); });
  const auto cost = [&](const Choice& choice) { return choice.bytes_as(mixture.finer) - choice.bytes_as(choice.type); };
  std::size_t all = 0;
  std::vector<std::pair<std::size_t, Choice*>> ranked;
  for (Choice& choice : choices) {
    if (choice.settled || !choice.in_layer()) continue;
    if (choice.is(".attn_v.") || choice.is(".ffn_down")) all += cost(choice);
    if (choice.is(".attn_v.")) {
      ranked.emplace_back(0, &choice);
    } else if (has_experts && !choice.is("_exps.")) {
      ranked.emplace_back(1, &choice);
    } else if (choice.is(".ffn_down")) {
      ranked.emplace_back(2 + std::min(choice.layer(), layers - 1 - choice.layer()), &choice);
    }
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& pair) { return pair.first; });
  auto spare = static_cast<std::size_t>(mixture.share * static_cast<double>(all));
  for (const auto& [rank, choice] : ranked) {
    if (cost(*choice) > spare) continue;
    spare -= cost(*choice);
    choice->type = mixture.finer;
  }
}

}  // namespace

Recipe::Recipe(const models::Reading& reading, WeightType type) {
  const Mixture mixture = mixture_of(type);
  main_type_ = mixture.body;
  file_type_ = mixture.file_type;
  std::vector<Choice> choices = first_choices(reading, mixture);
  spend_spare_bytes(choices, mixture, reading.description.layers.size());
  for (const Choice& choice : choices) {
    for (const formats::Matrix& matrix : choice.matrices) {
      entries_.insert({matrix.place(), {matrix, {fitting(choice.type, matrix.columns)}}});
    }
  }
}

formats::Matrix::Place Recipe::place_of_entry(const formats::Matrix& matrix) const {
  const auto after = entries_.upper_bound(matrix.place());
  if (after == entries_.begin() || !matrix.first_row_in(std::prev(after)->second.matrix)) {
    fail(ErrorKind::unsupported, "cannot quantize a matrix of {} x {} that a GGUF has no place for", matrix.rows,
         matrix.columns);
  }
  return std::prev(after)->first;
}

backends::Encoding Recipe::operator()(const formats::Matrix& matrix) const {
  return entries_.at(place_of_entry(matrix)).encoding;
}

void Recipe::weigh(const formats::Matrix& matrix, std::vector<float> importance) {
  entries_.at(place_of_entry(matrix)).encoding.importance =
      std::make_shared<const std::vector<float>>(std::move(importance));
}

}  // namespace dunnock::loading
