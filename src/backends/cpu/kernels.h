#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/packed_layout.h"
#include "backends/shared/page_shape.h"

// What each kernel set provides. A kernel runs on one thread and allocates nothing.
namespace dunnock::cpu {

/// 32 of one token's activations, as `scale * code`. No pair of codes 2i and 2i + 1 sums to more than 128 in magnitude,
/// so its products with two unsigned bytes always fit in 16 bits.
struct alignas(64) InputBlock {
  std::int8_t codes[block_columns];
  float scale;
  float sum;  ///< Of the codes.
  /// Where a sum of products with these codes starts, for weights whose zero is 0, 8, 16 or 128, and for each half
  /// where it is 32: the bits of `simd::rounding_shift`, less that zero times the sum of the codes. With an integer
  /// below 2^22 added, those are the bits of the two's sum as a float, so no conversion is needed.
  std::int32_t starts[6];
};

constexpr std::size_t start_index(int zero, std::size_t half) {
  return zero == 32 ? 4 + half : zero == 128 ? 3 : static_cast<std::size_t>(zero / 8);
}

/// Products run fastest on a multiple of this many groups.
constexpr std::size_t tile_groups = 4;

/// A multiple of every set's tile for many tokens. A product of more than 16 tokens in these touches no spare rows.
constexpr std::size_t tile_tokens = 12;

/// Kernels work on whole tiles of tokens, and may read and write this many rows of activations past the last.
constexpr std::size_t spare_tokens = 8;

/// How a product of few tokens reads its weights, which changes speed and never results.
struct Streaming {
  std::size_t runs;        ///< The most stretches of memory that it reads in turns, for each group of a tile.
  std::size_t look_ahead;  ///< How many bytes further on it prefetches in each.
  std::size_t task_bytes;  ///< About how many bytes a thread takes at a time.
};

/// output[token][row] = the sum over columns, in order, of weights[row][column] * input[token][column]
struct Product {
  formats::TensorType type;
  const std::byte* weights;  ///< Packed groups, one after the other.
  std::size_t groups;
  std::size_t columns;
  std::size_t tokens;
  const void* input;         ///< Floats for float weights, else InputBlocks.
  std::size_t input_stride;  ///< In those units.
  float* output;
  std::size_t output_stride;
  Streaming streaming;
};

struct ProductKernels {
  void (*multiply)(const Product& product);
  /// Decodes one row of a packed group.
  void (*read_row)(formats::TensorType type, const std::byte* group, std::size_t row, std::size_t columns,
                   float* values);
};

struct LimitKernels {
  /// Repeats the set's dot product of full bytes in the first cache, and returns the number of operations done.
  double (*exercise_int8)(std::size_t rounds);
  /// The same with codes of four bits.
  double (*exercise_int4)(std::size_t rounds);
  /// Reads the bytes as `streams` equal parts at once, and prefetches `look_ahead` bytes further on unless that is 0.
  void (*exercise_memory)(const std::byte* data, std::size_t bytes, std::size_t streams, std::size_t look_ahead);
};

/// How many columns of a quantized matrix are multiplied in floats, if any are.
constexpr std::size_t outlier_count = 4;

/// Operations on one row of `count` floats. The result may replace an input.
struct RowKernels {
  bool (*all_finite)(const float* x, std::size_t count);
  /// `bias` may be null. Returns false, with NaNs as the result, if the mean square of x is not finite.
  bool (*normalize)(const float* x, std::size_t count, bool centre, float epsilon, const float* weight,
                    const float* bias, float* result);
  /// x += scale * y
  void (*add)(float* x, const float* y, float scale, std::size_t count);
  void (*scale)(float* x, float factor, std::size_t count);
  void (*multiply)(const float* x, const float* y, std::size_t count, float* result);
  /// A NaN stays one.
  void (*clamp)(const float* x, float lowest, float highest, std::size_t count, float* result);
  /// x *= sigmoid(gates)
  void (*gate)(float* x, const float* gates, std::size_t count);
  /// x = cap * tanh(x / cap)
  void (*soft_cap)(float* x, float cap, std::size_t count);
  /// x *= factor / sqrt(the sum of its squares + epsilon)
  void (*set_length)(float* x, std::size_t count, float epsilon, float factor);
  /// x = activation(x) * factors, where `factors` may be null.
  void (*silu)(float* x, const float* factors, std::size_t count);
  void (*gelu_tanh)(float* x, const float* factors, std::size_t count);
  /// Rotates x[i] and x[i + pairs] by the angle whose cosine and sine stand at i.
  void (*rotate_halves)(float* x, const float* cosines, const float* sines, std::size_t pairs);
  /// Rotates x[2i] and x[2i + 1], given each cosine twice and each sine as (-sine, sine).
  void (*rotate_adjacent)(float* x, const float* cosines, const float* sines, std::size_t pairs);
  /// `count` is a multiple of 32.
  void (*quantize)(const float* x, std::size_t count, InputBlock* blocks);
  /// The exact GELU, in the manner of `silu`.
  void (*gelu)(float* x, const float* factors, std::size_t count);
  /// x = exp(scale * (x - its largest)), followed by zeros up to a multiple of 16. Returns the sum.
  float (*exponentiate)(float* x, float scale, std::size_t count);
  /// Adds to some groups of x their bias, and the outliers' weights times their `values`. See `PackedMatrix`.
  void (*add_outliers)(float* x, const float* weights, const float* values, std::size_t groups);
  /// `Activation::clamped_silu` of the gates in x and the ups in `factors`.
  void (*clamped_silu)(float* x, const float* factors, std::size_t count);
};

/// One head's part of a page holds its keys as [position / 16][width][position % 16], and then its values as
/// [width / 16][position][width % 16]. Widths are padded with zeros to a multiple of 16.
using backends::page_tokens;

enum class KvFormat : std::uint8_t {
  f16,
  /// Values are F16, and keys are whole multiples of a power of two, which each chooses for itself. The lowest bits of
  /// its first channels spell the exponent. The largest channels, which weigh most in a score, get four bits more than
  /// in F16.
  fixed_point,
  bytes,  ///< With a layout and kernels of their own, in byte_pages.h.
};

/// Attention is split at multiples of this position, whoever asks, and the parts are merged in order.
constexpr std::size_t segment_pages = 4;
constexpr std::size_t segment_tokens = segment_pages * page_tokens;

/// The positions from `begin` up to `end`.
struct Span {
  std::size_t begin;
  std::size_t end;
};

/// A row's attention over some positions: `padded_width` weighted sums of values, and then these.
struct Softmax {
  float largest;  ///< The highest score.
  float total;    ///< The sum of exp(score - largest). 0 if no position was seen.
};
constexpr std::size_t softmax_floats = 16;  ///< The room that it takes: one vector.

/// Rows of queries that share one head's keys and values, over one segment.
struct Segment {
  const Half* pages[segment_pages];       ///< The head's part of each, or null where no row looks.
  const Half* next_pages[segment_pages];  ///< The same for the segment that is likely to come next.
  std::size_t first_position;
  std::size_t padded_width;
  std::size_t rows;
  const float* queries;  ///< [rows][padded_width], already scaled.
  const Span* visible;   ///< For each row, in ascending order.
  float* parts;          ///< [rows][padded_width + softmax_floats]
  KvFormat format;
};

struct AttentionKernels {
  /// Writes one position of a head's part of a page. Returns false if a value is not finite in F16.
  bool (*write_kv)(const float* key, const float* value, std::size_t width, std::size_t position, KvFormat format,
                   Half* page);
  void (*attend)(const Segment& segment);
  /// Adds each row of `parts` to that row of `sums`, which covers earlier positions.
  void (*merge)(float* sums, const float* parts, std::size_t rows, std::size_t padded_width);
  /// Turns one row of sums into the head's output.
  void (*finish)(const float* sums, std::size_t padded_width, std::size_t width, float* output);
};

/// Some channels of a convolution. `taps`, `from` and `to` have a row of `stride` floats for each position.
struct Channels {
  std::size_t count;
  std::size_t size;
  std::size_t stride;
  const float* taps;
  const float* from;  ///< The `size - 1` inputs before.
  float* to;          ///< Gets those for the next token. It may be `from`.
};

/// Neighbouring tokens of one head of a DeltaNet. Its matrix is [value_width / 16][key_width][value_width % 16], padded
/// with zeros.
struct DeltaRule {
  std::size_t tokens;
  std::size_t key_width;
  std::size_t value_width;
  std::size_t stride;  ///< From one token to the next, in each of the five that follow.
  const float* queries;
  const float* keys;
  const float* decays;
  const float* strengths;
  float* values;  ///< Replaced with what the queries read.
  const float* from;
  float* to;  ///< It may be `from`.
};

struct RecurrentKernels {
  /// Replaces one token's channels with their convolution.
  void (*convolve)(const Channels& channels, float* x);
  void (*apply_delta_rule)(const DeltaRule& rule);
};

}  // namespace dunnock::cpu
