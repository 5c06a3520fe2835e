#include "backends/cpu/conformer.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/projection.h"
#include "base/math.h"

namespace dunnock::cpu {
namespace {

/// A row for each distance from 0 on.
void make_distance_keys(Machine& machine, Matrices matrix, std::size_t distances, Rows<float>& keys) {
  const std::size_t pairs = matrix[0].columns / 2;
  const double step = base::log(10000) / static_cast<double>(std::max<std::size_t>(pairs - 1, 1));
  Activations input;
  input.reset(distances, matrix);
  machine.pool.run(distances, [&](std::size_t distance, std::size_t thread) {
    float* waves = machine.scratch(thread, 2 * pairs);
    for (std::size_t i = 0; i < pairs; ++i) {
      const base::SinCos angle =
          base::sincos(static_cast<double>(distance) * base::exp(-step * static_cast<double>(i)));
      waves[i] = static_cast<float>(angle.sin);
      waves[pairs + i] = static_cast<float>(angle.cos);
    }
    input.set(machine.rows, distance, 0, 2 * pairs, waves);
  });
  project(machine, matrix, input, keys);
}

}  // namespace

void attend_locally(Machine& machine, const models::LocalAttention& attention, Matrices distance_key, std::size_t cells,
                    const Rows<float>& projected, Rows<float>& output) {
  const RowKernels& rows = machine.rows;
  const std::size_t head_width = attention.query_scales.size();
  const std::size_t width = attention.heads * head_width;
  Rows<float> distance_keys;
  make_distance_keys(machine, distance_key, attention.window, distance_keys);
  output.reset(cells, width);
  machine.each_token(cells, [&](std::size_t cell, std::size_t thread) {
    const std::size_t seen = std::min(attention.window, cell + 1);
    float* scores = machine.scratch(thread, padded(seen));
    std::fill_n(output[cell], width, 0.0F);
    for (std::size_t start = 0; start < width; start += head_width) {
      float* query = projected[cell] + start;
      rows.multiply(query, attention.query_scales.data(), head_width, query);
      for (std::size_t distance = 0; distance < seen; ++distance) {
        const float* key = projected[cell - distance] + padded(width) + start;
        const float* added = distance_keys[distance] + start;
        float score = 0;
        for (std::size_t i = 0; i < head_width; ++i) score += query[i] * (key[i] * attention.key_scale + added[i]);
        scores[distance] = score;
      }
      rows.soft_cap(scores, attention.cap, seen);
      const float total = rows.exponentiate(scores, 1, seen);
      for (std::size_t distance = 0; distance < seen; ++distance) {
        const float* value = projected[cell - distance] + 2 * padded(width) + start;
        rows.add(output[cell] + start, value, scores[distance] / total, head_width);
      }
    }
  });
}

void convolve_gated(Machine& machine, const models::GatedConvolution& mixer, std::size_t cells,
                    const Rows<float>& projected, Rows<float>& output) {
  const models::Convolution& convolution = mixer.convolution;
  const std::size_t width = convolution.channels();
  std::vector<float> earlier((convolution.size - 1) * width);
  const Channels channels = {width, convolution.size, width, convolution.taps.data(), earlier.data(), earlier.data()};
  output.reset(cells, width);
  machine.each_token(cells, [&](std::size_t cell, std::size_t /*thread*/) {
    machine.rows.gate(projected[cell], projected[cell] + width, width);
  });
  for (std::size_t cell = 0; cell < cells; ++cell) machine.recurrent.convolve(channels, projected[cell]);
  machine.each_token(cells, [&](std::size_t cell, std::size_t /*thread*/) {
    normalize(machine.rows, mixer.norm, projected[cell], output[cell]);
    machine.rows.silu(output[cell], nullptr, width);
  });
}

}  // namespace dunnock::cpu
