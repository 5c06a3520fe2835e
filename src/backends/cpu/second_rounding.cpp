#include "backends/cpu/second_rounding.h"

#include <cstdint>
#include <span>

namespace dunnock::cpu {
namespace {

// As a share of a row's sum of squares. An input with no outliers gets 4e-5, and one that is all outliers 16e-5. A
// lower limit gains SmolLM2 little, and slows its scoring by a seventh.
constexpr float most_error = 12e-5F;

/// Goes by the steps, and not by the error itself, which stops growing once the small channels are all rounded to 0.
bool is_too_coarse(std::span<const InputBlock> blocks) {
  float error = 0;
  float squares = 0;
  for (const InputBlock& block : blocks) {
    int code_squares = 0;
    for (const std::int8_t code : block.codes) code_squares += code * code;
    error += block.scale * block.scale * (block_columns / 12.0F);
    squares += block.scale * block.scale * static_cast<float>(code_squares);
  }
  return error > most_error * squares;
}

}  // namespace

void SecondRounding::extend(const Machine& machine, Matrices head, const Rows<float>& exact, std::size_t first,
                            Activations& input) {
  tokens_ = input.tokens();
  owners_.clear();
  if (!head[0].quantized()) return;
  const std::size_t width = head[0].columns;
  remainders_.reset(tokens_, width);
  for (std::size_t token = 0; token < tokens_; ++token) {
    if (!is_too_coarse({input.blocks()[token], width / block_columns})) continue;
    float* remainder = remainders_[owners_.size()];
    owners_.push_back(token);
    for (std::size_t i = 0; i < width; ++i) {
      remainder[i] = exact[first + token][i] - static_cast<float>(input.rounded(token, i));
    }
  }
  if (owners_.empty()) return;
  input.reset(tokens_ + owners_.size(), head);
  for (std::size_t row = 0; row < input.tokens(); ++row) {
    input.set(machine.rows, row, 0, width, row < tokens_ ? exact[first + row] : remainders_[row - tokens_]);
  }
}

void SecondRounding::add(Machine& machine, const Rows<float>& logits, std::size_t vocabulary) const {
  machine.pool.run(owners_.size(), [&](std::size_t i, std::size_t /*thread*/) {
    machine.rows.add(logits[owners_[i]], logits[tokens_ + i], 1, vocabulary);
  });
}

}  // namespace dunnock::cpu
