#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/device.h"
#include "backends/cuda/layout.h"
#include "backends/shared/fault.h"
#include "dunnock/token.h"
#include "sampling/kernels.h"

// Each kernel's work, as a struct. All pointers are the device's.
namespace dunnock::cuda {

/// Where a kernel notes that its numbers have gone wrong. Kernels run in order, so the first fault is the one kept.
struct Alarm {
  backends::Fault* first = nullptr;  ///< Null to note nothing.
  backends::Part part = 0;

  constexpr void raise(backends::Fault::Kind kind) const {
    if (first != nullptr && first->kind == backends::Fault::Kind::none) *first = {kind, part};
  }
};

struct Matrix {
  formats::TensorType type = formats::TensorType::bf16;  ///< Any with the matrix's coding.
  int groups = 0;
  int steps = 0;
  const std::byte* weights = nullptr;
  const float* bias = nullptr;  ///< For each padded row, or null.
};

/// Inputs have room for a multiple of this many tokens.
constexpr int product_tokens = 64;

struct Product {
  enum class Result {
    floats,     ///< Times `scale`, with one row for each token.
    activated,  ///< As the input of another matrix.
    gated,      ///< Likewise. A group's first eight rows are gates of the others.
  };

  Matrix matrix = {};
  const Bfloat* input = nullptr;
  int tokens = 0;
  Result result = Result::floats;
  float* floats = nullptr;
  int stride = 0;
  float scale = 1;
  Bfloat* hidden = nullptr;
  bool gelu = false;  ///< Or else SiLU.
  Alarm alarm = {};   ///< For floats that are not finite.
};

struct Norm {
  const float* weight = nullptr;  ///< Null if there is no norm.
  const float* bias = nullptr;
  bool centred = false;
  float epsilon = 0;
};

/// residual += branch_scale * branch_norm(branch), and then input = norm(residual).
struct AddAndNorm {
  int tokens = 0;
  int width = 0;
  float* residual = nullptr;
  const float* branch = nullptr;  ///< Or null.
  int branch_stride = 0;
  Norm branch_norm = {};
  float branch_scale = 1;
  Norm norm = {};
  Bfloat* input = nullptr;
  const int* rows = nullptr;  ///< If given, token i is row `rows[i]`, and the residual is not written.
  Alarm alarm = {};           ///< For a residual that is not finite.
};

/// One token on its way through the model. A sequence's slots stand together, in ascending order of position.
struct Slot {
  Half* const* pages = nullptr;  ///< Its sequence's, as [position / 64 - first_page][group of layers].
  int first_page = 0;
  int position = 0;
};

constexpr int max_head_width = 256;

struct Heads {
  int count = 0;
  int kv_count = 0;
  int width = 0;
  int padded_width = 0;
  int page_groups = 0;
  int page_group = 0;
  int first_in_page = 0;
  const Slot* slots = nullptr;
  Half* queries = nullptr;  ///< [slot][head][padded_width]

  constexpr Half* query(int slot, int head) const { return queries + (slot * count + head) * padded_width; }

  constexpr Half* page(int slot, int position, int kv_head) const {
    return slots[slot].pages[(position / page_tokens - slots[slot].first_page) * page_groups + page_group] +
           (first_in_page + kv_head) * backends::head_page_values(padded_width);
  }
};

struct Rope {
  const float* frequencies = nullptr;
  int pairs = 0;
  bool adjacent = false;
  float scale = 1;
};

/// Normalizes and rotates queries and keys, and writes keys and values to their pages.
struct WriteKv {
  int tokens = 0;
  Heads heads = {};
  const float* projected = nullptr;
  int stride = 0;
  int first_key = 0;
  int first_value = 0;
  Norm query_norm = {};
  Norm key_norm = {};
  Rope rope = {};
  Alarm alarm = {};  ///< For results that are not finite in F16.
};

/// Up to 16 queries of one sequence that share keys and values. Its slots' queries are counted head by head.
struct QueryTile {
  int first_slot = 0;
  int first_query = 0;
  int queries = 0;
};

/// A sequence is cut into segments, which are dealt out in turn to the parts that attention sums apart.
constexpr int segment_positions = 512;
constexpr int attention_parts = 16;

/// More pairs of a tile and a KV head than this keep a GPU's multiprocessors busy without being split.
constexpr int max_split_blocks = 128;

/// What one query makes of one part: the peak of its scores, the total of its weights, and the weighted sums of values.
constexpr int partial_floats(int padded_width) { return 2 + padded_width; }

struct Attention {
  Heads heads = {};
  const QueryTile* tiles = nullptr;
  int tile_count = 0;
  float scale = 1;
  int window = 0;
  bool split = false;         ///< Gives each part a block of its own. The bits are the same either way.
  float* partials = nullptr;  ///< For a split: [tile][KV head][part][query of the tile][partial_floats].
  Bfloat* output = nullptr;   ///< As the input of a matrix.
};

/// logit = (logit > 0 ? logit / repetition : logit * repetition) + addend
struct Edit {
  Token token = 0;
  float repetition = 1;
  float addend = 0;
};

struct Entry {
  Token token = -1;
  float logit = 0;
};

struct Range {
  int first = 0;
  int count = 0;
};

/// A Query about one row of logits.
struct Question {
  bool logprobs = false;
  sampling::Weighting logprob_weighting = {};  ///< The kernel finds the peak.
  Range targets = {};                          ///< Entries whose logits are wanted.
  Range top = {};                              ///< Entries to fill with the most probable tokens, in order of id.

  bool draws = false;
  Range edits = {};  ///< In order of token, and for each token in the order in which they apply.
  Range mask = {};   ///< Words of `Sampling::masks`. None allows all.
  bool greedy = false;
  sampling::Weighting weighting = {};
  int top_k = 0;
  double top_p = 1;
  double min_p_offset = 0;     ///< The lowest logit that stays, less the peak. -infinity is off.
  std::uint64_t fraction = 0;  ///< The random number.
};

struct Reply {
  bool failed = false;  ///< A NaN, a +infinity, or no token left.
  Entry greedy = {};
  sampling::Mass total = 0;
  Entry drawn = {};  ///< With the model's own logit.
};

struct Sampling {
  int count = 0;
  int vocabulary = 0;
  const float* logits = nullptr;
  int stride = 0;
  const Question* questions = nullptr;
  const Edit* edits = nullptr;
  const std::uint32_t* masks = nullptr;
  Entry* entries = nullptr;
  Reply* replies = nullptr;
  Entry* scratch = nullptr;  ///< [count][2][vocabulary]
};

void launch(Stream& stream, const Product& work);
void launch(Stream& stream, const AddAndNorm& work);
void launch(Stream& stream, const WriteKv& work);
void launch(Stream& stream, const Attention& work);
void launch(Stream& stream, const Sampling& work);

}  // namespace dunnock::cuda
