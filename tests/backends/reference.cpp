#include "backends/reference.h"

#include <cmath>
#include <numbers>

#include "base/half.h"

namespace dunnock::test {
namespace {

using Vector = std::vector<double>;

Vector row_of(const formats::Matrix& matrix, std::size_t row) {
  std::vector<float> values(matrix.columns);
  matrix.read_rows(row, 1, values.data());
  return {values.begin(), values.end()};
}

double dot(const double* a, const double* b, std::size_t count) {
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void add(Vector& x, const Vector& y, double scale) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += scale * y[i];
}

Vector as_operand(Vector x, Rounding rounding) {
  if (rounding == Rounding::none) return x;
  for (double& value : x) value = base::bfloat_to_float(base::to_bfloat(static_cast<float>(value)));
  return x;
}

Vector as_head(Vector x, Rounding rounding) {
  if (rounding == Rounding::none) return x;
  for (double& value : x) value = base::to_float(base::to_half(static_cast<float>(value)));
  return x;
}

Vector linear_of(const models::Linear& linear, const Vector& input, Rounding rounding) {
  const Vector x = as_operand(input, rounding);
  Vector y(linear.weight.rows);
  for (std::size_t row = 0; row < y.size(); ++row) {
    y[row] = dot(as_operand(row_of(linear.weight, row), rounding).data(), x.data(), x.size()) +
             (linear.bias.empty() ? 0 : linear.bias[row]);
  }
  return y;
}

void normalize(const models::Norm& norm, double* x) {
  const std::size_t size = norm.weight.size();
  double mean = 0;
  for (std::size_t i = 0; i < size && norm.kind == models::Norm::Kind::layer; ++i) mean += x[i] / size;
  for (std::size_t i = 0; i < size; ++i) x[i] -= mean;
  const double deviation = std::sqrt(dot(x, x, size) / size + norm.epsilon);
  for (std::size_t i = 0; i < size; ++i)
    x[i] = x[i] / deviation * norm.weight[i] + (norm.bias.empty() ? 0 : norm.bias[i]);
}

Vector normalized(const std::optional<models::Norm>& norm, Vector x) {
  if (norm) normalize(*norm, x.data());
  return x;
}

Vector placed(const models::Attention& attention, const std::optional<models::Norm>& norm, Vector heads,
              std::size_t position) {
  for (double* head = heads.data(); head < heads.data() + heads.size(); head += attention.head_width) {
    if (norm) normalize(*norm, head);
    const std::size_t pairs = attention.rope ? attention.rope->frequencies.size() : 0;
    for (std::size_t i = 0; i < pairs; ++i) {
      const bool halves = attention.rope->pairing == models::Rope::Pairing::halves;
      double& a = head[halves ? i : 2 * i];
      double& b = head[halves ? i + pairs : 2 * i + 1];
      const double angle = static_cast<double>(position) * attention.rope->frequencies[i];
      const double turned = a * std::cos(angle) - b * std::sin(angle);
      b = (b * std::cos(angle) + a * std::sin(angle)) * attention.rope->scale;
      a = turned * attention.rope->scale;
    }
  }
  return heads;
}

struct Memory {
  std::vector<Vector> keys, values;
};

Vector attend(const models::Attention& attention, const Vector& x, Memory& memory, Rounding rounding) {
  const std::size_t position = memory.keys.size();
  const std::size_t width = attention.head_width;
  const Vector queries =
      as_head(placed(attention, attention.query_norm, linear_of(attention.query, x, rounding), position), rounding);
  memory.keys.push_back(
      as_head(placed(attention, attention.key_norm, linear_of(attention.key, x, rounding), position), rounding));
  memory.values.push_back(as_head(linear_of(attention.value, x, rounding), rounding));
  Vector mixed(queries.size());
  for (std::size_t head = 0; head < attention.heads; ++head) {
    const std::size_t shared = head / (attention.heads / attention.kv_heads) * width;
    double* sums = &mixed[head * width];
    double total = 0;
    for (std::size_t seen = 0; seen <= position; ++seen) {
      if (attention.window != 0 && position - seen >= attention.window) continue;
      const double weight = std::exp(attention.scale * dot(&queries[head * width], &memory.keys[seen][shared], width));
      const double* value = &memory.values[seen][shared];
      for (std::size_t i = 0; i < width; ++i) sums[i] += weight * value[i];
      total += weight;
    }
    for (std::size_t i = 0; i < width; ++i) sums[i] /= total;
  }
  return linear_of(attention.output, mixed, rounding);
}

Vector feed_forward(const models::FeedForward& network, const Vector& x, Rounding rounding) {
  const Vector up = linear_of(network.up, x, rounding);
  Vector hidden = network.gate ? linear_of(*network.gate, x, rounding) : up;
  for (std::size_t i = 0; i < hidden.size(); ++i) {
    const double v = hidden[i];
    hidden[i] = network.activation == models::Activation::silu
                    ? v / (1 + std::exp(-v))
                    : v / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v)));
    if (network.gate) hidden[i] *= up[i];
  }
  return linear_of(network.down, hidden, rounding);
}

}  // namespace

std::vector<Vector> reference_logits(const models::Description& model, std::span<const Token> tokens,
                                     Rounding rounding) {
  std::vector<Memory> memories(model.layers.size());
  std::vector<Vector> logits;
  for (const Token token : tokens) {
    Vector x(model.embedding.columns);
    add(x, row_of(model.embedding, token), model.embedding_scale);
    if (model.position_embedding) add(x, row_of(*model.position_embedding, logits.size()), 1);
    for (std::size_t i = 0; i < model.layers.size(); ++i) {
      const models::Layer& layer = model.layers[i];
      const Vector mixed =
          attend(std::get<models::Attention>(layer.mixer), normalized(layer.before_mixer, x), memories[i], rounding);
      add(x, normalized(layer.after_mixer, mixed), layer.residual_scale);
      const Vector fed = feed_forward(layer.feed_forward, normalized(layer.before_feed_forward, x), rounding);
      add(x, normalized(layer.after_feed_forward, fed), layer.residual_scale);
    }
    add(logits.emplace_back(model.embedding.rows),
        linear_of({model.head.value_or(model.embedding)}, normalized(model.final_norm, x), rounding),
        model.logit_scale);
  }
  return logits;
}

}  // namespace dunnock::test
