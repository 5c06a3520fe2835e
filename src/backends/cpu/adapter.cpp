#include "backends/cpu/adapter.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "base/fail.h"

namespace dunnock::cpu {
namespace {

using formats::TensorType;
using models::LowRank;

/// Appends `count` values, `stride` apart, divided by the power of two that brings them to at most 1, and returns its
/// exponent. F16 then holds an adapter's weights equally well whatever their size.
int append_normalized(std::vector<float>& to, const float* values, std::size_t count, std::size_t stride) {
  float largest = 0;
  for (std::size_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(values[i * stride]));
  int exponent = 0;
  std::frexp(largest, &exponent);
  const double factor = std::ldexp(1.0, -exponent);
  for (std::size_t i = 0; i < count; ++i) to.push_back(static_cast<float>(values[i * stride] * factor));
  return exponent;
}

/// The terms for one matrix, side by side.
struct Joined {
  std::size_t outputs = 0;
  std::vector<float> a = {};  ///< [rank, inputs]
  std::vector<float> b = {};  ///< [rank, outputs]
  std::vector<float> scales = {};

  void add(const LowRank& term, std::size_t first_output) {
    const std::size_t inputs = term.a.size() / term.rank;
    for (std::size_t i = 0; i < term.rank; ++i) {
      const int exponent = append_normalized(a, &term.a[i * inputs], inputs, 1) +
                           append_normalized(b, &term.b[first_output * term.rank + i], outputs, term.rank);
      scales.push_back(std::ldexp(term.scale, exponent));
    }
  }

  models::Linear a_matrix() const { return floats(a, scales.size(), a.size() / scales.size(), false); }
  models::Linear b_matrix() const { return floats(b, outputs, scales.size(), true); }

  static models::Linear floats(const std::vector<float>& values, std::size_t rows, std::size_t columns, bool flipped) {
    const auto* bytes = reinterpret_cast<const std::byte*>(values.data());
    return {{TensorType::f32, rows, columns, bytes, (flipped ? rows : columns) * sizeof(float), flipped}};
  }
};

/// One for each of the program's weights, and one for the embedding.
std::vector<Joined> join(const backends::Program& program, std::span<const LowRank> terms) {
  std::vector<Joined> all(program.weights.size() + 1);
  for (const LowRank& term : terms) {
    bool used = term.place == LowRank::Place::embedding;
    if (used) {
      all.back().outputs = term.target.columns;
      all.back().add(term, 0);
      continue;
    }
    for (std::size_t i = 0; i < program.weights.size(); ++i) {
      const backends::Weight& weight = program.weights[i];
      if (!weight.adaptable || (weight.part == backends::head_part) != (term.place == LowRank::Place::head)) continue;
      const std::optional<std::size_t> first = weight.linear.weight.first_row_in(term.target);
      if (!first) continue;
      all[i].outputs = weight.linear.weight.rows;
      all[i].add(term, *first);
      used = true;
    }
    if (!used) fail(ErrorKind::unsupported, "{} is a matrix whose adapters are not supported", term.name);
  }
  return all;
}

}  // namespace

PackedAdapter::PackedAdapter(std::shared_ptr<Executor> executor, const backends::Program& program,
                             const Weights& weights, std::span<const LowRank> terms, std::string name, std::string id)
    : executor_(std::move(executor)), name_(std::move(name)), id_(std::move(id)) {
  std::vector<Joined> joined = join(program, terms);
  std::deque<models::Linear> linears;
  std::vector<backends::Weight> sources;
  for (std::size_t i = 0; i < joined.size(); ++i) {
    if (joined[i].scales.empty()) continue;
    if (i < program.weights.size()) {
      const PackedMatrix& own = weights.matrices[i];
      sources.push_back({linears.emplace_back(joined[i].a_matrix()),
                         own.quantized() ? TensorType::q8_0 : TensorType::f16, program.weights[i].part, own.outliers});
    }
    sources.push_back({linears.emplace_back(joined[i].b_matrix()), TensorType::f16, backends::embedding_part});
  }
  base::ThreadPool pool(1);  // The executor's own may be at work.
  const PackedMatrix* next = weights_.emplace(sources, pool).matrices.data();

  terms_.resize(joined.size());
  for (std::size_t i = 0; i < joined.size(); ++i) {
    if (joined[i].scales.empty()) continue;
    if (i < program.weights.size()) terms_[i].a = next++;
    terms_[i].b = next++;
    terms_[i].scales = std::move(joined[i].scales);
  }
  embedding_a_ = std::move(joined.back().a);
}

std::unique_ptr<Sequence> PackedAdapter::new_sequence() const {
  std::unique_ptr<Sequence> sequence = executor_->new_sequence();
  static_cast<backends::PagedSequence&>(*sequence).set_adapter(shared_from_this());
  return sequence;
}

void PackedAdapter::read_token(Token token, float factor, float* values) const {
  const std::vector<float>& scales = terms_.back().scales;
  const std::size_t vocabulary = embedding_a_.size() / scales.size();
  for (std::size_t i = 0; i < scales.size(); ++i) {
    values[i] = embedding_a_[i * vocabulary + static_cast<std::size_t>(token)] * scales[i] * factor;
  }
}

}  // namespace dunnock::cpu
