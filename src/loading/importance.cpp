#include "loading/importance.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/shared/program.h"
#include "base/fail.h"
#include "formats/scale_search.h"

namespace dunnock::loading {
namespace {

constexpr std::size_t window_tokens = 512;
// The guess counts as so many tokens, which steadies the importance of an expert that few tokens chose.
constexpr double guess_tokens = 4;
// Keeps the search's sums well within the precision of a float.
constexpr double widest_ratio = 1e4;

using Squares = std::vector<double>;

/// The mean is of no use here, since a single channel can make up most of it.
double median(Squares values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Divided by their median. All ones where there is nothing to divide by.
Squares relative(Squares values) {
  const bool finite = std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  const double unit = finite ? median(values) : 0;
  for (double& value : values) value = unit > 0 ? std::clamp(value / unit, 1 / widest_ratio, widest_ratio) : 1;
  return values;
}

/// For each of the program's weights, the squares of its inputs if all channels were alike before the norm.
std::vector<Squares> guess_squares(const backends::Program& program) {
  std::vector<Squares> all;
  all.reserve(program.weights.size());
  for (const backends::Weight& weight : program.weights) all.emplace_back(weight.linear.weight.columns, 1);
  const auto guess = [&](const models::Norm* norm, backends::WeightRange readers) {
    if (norm == nullptr || readers.count == 0) return;
    Squares squares(norm->weight.begin(), norm->weight.end());
    for (double& value : squares) value *= value;
    for (std::size_t i = 0; i < norm->bias.size(); ++i) squares[i] += double{norm->bias[i]} * norm->bias[i];
    std::fill_n(&all[readers.first], readers.count, relative(squares));
  };
  for (const backends::Step& step : program.steps) {
    if (const auto* norm = std::get_if<backends::steps::AddAndNorm>(&step)) guess(norm->norm, norm->readers);
    if (const auto* head = std::get_if<backends::steps::Head>(&step)) guess(head->input.norm, head->matrix);
    if (const auto* mix = std::get_if<backends::steps::MixExperts>(&step)) {
      for (std::size_t i = 0; i < mix->settings.networks.size(); ++i) guess(&mix->before, {mix->network(i).first, 2});
    }
  }
  return all;
}

/// Runs the text through the model as it is stored, in windows that each start as a text does.
std::vector<cpu::InputSquares> measure_squares(const ModelSource& source, const std::string& text, std::size_t threads,
                                               const Progress& progress) {
  const std::shared_ptr<const Tokenizer> tokenizer = source.tokenizer.get();
  if (!tokenizer) fail(ErrorKind::invalid_argument, "{} has no tokenizer to read the text for importance", source.name);
  const std::vector<Token> tokens = tokenizer->encode(text, {.control_tokens = false});
  if (tokens.empty()) fail(ErrorKind::invalid_argument, "the text for importance has no tokens");

  const models::Description& model = source.reading.description;
  std::vector<cpu::InputSquares> squares;
  const auto executor = cpu::make_measuring_executor(model, {.threads = threads}, squares);
  const SpecialTokens& special = tokenizer->special();
  const std::size_t window =
      std::min(window_tokens, model.trained_context != 0 ? model.trained_context : window_tokens);
  for (std::size_t done = 0; done < tokens.size();) {
    std::vector<Token> own;
    if (special.add_begin && special.begin && window > 1) own.push_back(*special.begin);
    while (own.size() < window && done < tokens.size()) own.push_back(tokens[done++]);
    // The last layer and the head run only for tokens that are asked about.
    std::vector<Query> queries(own.size());
    for (std::size_t i = 0; i < own.size(); ++i) queries[i] = {.index = i, .hidden = model.pooled ? 1U : 0U};
    const auto sequence = executor->new_sequence();
    Run run = {sequence.get(), own, queries};
    executor->forward({&run, 1});
    if (progress) progress(done, tokens.size());
  }
  return squares;
}

Squares blended(Squares guess, const cpu::InputSquares& measured) {
  if (measured.tokens == 0) return guess;
  const Squares seen = relative(measured.sums);
  for (std::size_t i = 0; i < guess.size(); ++i) {
    guess[i] = guess_tokens * guess[i] + static_cast<double>(measured.tokens) * seen[i];
  }
  return relative(std::move(guess));
}

}  // namespace

void check_importance(WeightType type, const std::string& text) {
  if (text.empty() || (type != WeightType::f16 && type != WeightType::q8_0)) return;
  fail(ErrorKind::invalid_argument, "importance needs a type of fewer than 8 bits to quantize to, such as q4_k_m");
}

Recipe weighed_recipe(const ModelSource& source, WeightType type, const std::string& text, std::size_t threads,
                      const Progress& progress) {
  Recipe recipe(source.reading, type);
  // Plain Q4_0 is rounded as the `gguf` package does it, with no search.
  if (!formats::has_scale_search(recipe.main_type()) || (type == WeightType::q4_0 && text.empty())) return recipe;
  const backends::Program program(source.reading.description, {});
  std::vector<Squares> squares = guess_squares(program);
  std::vector<cpu::InputSquares> measured(squares.size());
  if (!text.empty()) measured = measure_squares(source, text, threads, progress);
  for (std::size_t i = 0; i < squares.size(); ++i) {
    const backends::Weight& weight = program.weights[i];
    Squares importance = blended(std::move(squares[i]), measured[i]);
    // An embedding that is also the head is read as well, where all its columns count alike. The root lies in between.
    if (&weight.linear == &program.head && !program.model.head) {
      for (double& value : importance) value = std::sqrt(value);
    }
    recipe.weigh(weight.linear.weight, {importance.begin(), importance.end()});
  }
  return recipe;
}

}  // namespace dunnock::loading
