// The filters, the draw and the sums behind log-probabilities, with a block for each question. Given the same logits,
// every result equals that of src/sampling bit for bit: weights use its polynomial, and masses are whole numbers.

#include <cfloat>

#include "backends/cuda/kernels/warp.cuh"

namespace dunnock::cuda {
namespace {

using sampling::Mass;
using sampling::Weighting;

constexpr int sampling_threads = lanes * lanes;

__device__ __forceinline__ Mass mass_of(float logit, const Weighting& weighting) {
  constexpr float rounding_shift = 0x1.8p23F;
  const float x = fmaxf(logit - weighting.peak, weighting.floor);
  const float shifted = fmaf(x, weighting.scale, rounding_shift);
  const float r = fmaf(x, weighting.scale, rounding_shift - shifted);
  float series = fmaf(r, 0x1.5bba14p-10F, 0x1.3cea88p-7F);
  series = fmaf(r, series, 0x1.c6b752p-5F);
  series = fmaf(r, series, 0x1.ebf9bcp-3F);
  series = fmaf(r, series, 0x1.62e42ap-1F);
  series = fmaf(r, series, 1.0F);
  const float weight = __uint_as_float(__float_as_uint(series) + (__float_as_uint(shifted) << 23));
  return llrintf(weight * static_cast<float>(sampling::unit_mass));
}

/// An integer that orders as the logit does. Both zeros have the same one.
__device__ __forceinline__ std::uint32_t key_of(float logit) {
  const std::uint32_t bits = __float_as_uint(logit + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

/// The indices that warp `index` takes of a range.
__device__ __forceinline__ Range share_of(Range range, int index) {
  const int size = divide_up(range.count, lanes);
  const int first = smaller(index * size, range.count);
  return {range.first + first, smaller(size, range.count - first)};
}

/// The tokens of a row that are still in the running, in order of id. Every thread of the block makes the same calls,
/// and gets the same results.
class Shortlist {
 public:
  __device__ Shortlist(const float* row, int size, Entry* scratch)
      : row_(row), size_(size), next_(scratch), other_(scratch + size) {}

  __device__ Entry operator[](int index) const {
    return entries_ != nullptr ? entries_[index] : Entry{index, row_[index]};
  }

  /// The largest logit. A NaN counts as +infinity.
  __device__ float peak() const {
    float peak = -INFINITY;
    for (int i = thread(); i < size_; i += sampling_threads) {
      const float logit = (*this)[i].logit;
      peak = fmaxf(peak, logit <= FLT_MAX ? logit : INFINITY);
    }
    return warp_max(across_warps<lanes>(warp_max(peak))) + 0.0F;
  }

  template <class Worth>
  __device__ Mass sum(Worth worth) const {
    return warp_sum(sums_of_shares({0, size_}, [&](int index) { return worth((*this)[index].logit); }));
  }

  /// The first index where the running sum exceeds `passed`, which is below the whole sum.
  template <class Worth>
  __device__ int locate(Mass passed, Worth worth) const {
    Range range = {0, size_};
    while (range.count > 1) {
      const Mass own = sums_of_shares(range, [&](int index) { return worth((*this)[index].logit); });
      Mass running = own;
      for (int distance = 1; distance < lanes; distance *= 2) {
        const Mass earlier = shuffle(running, (lane() + lanes - distance) % lanes);
        if (lane() >= distance) running += earlier;
      }
      const int share = __popc(ballot(running <= passed));
      passed -= shuffle(running - own, share);
      range = share_of(range, share);
    }
    return range.first;
  }

  /// Of the tokens with this logit, the index of the one that has `earlier` of them before it.
  __device__ int index_of(float logit, Mass earlier = 0) const {
    return locate(earlier, [&](float other) { return other == logit; });
  }

  /// Applies a draw's edits and its mask to the whole row.
  __device__ void adjust(const Sampling& work, const Question& question) {
    if (question.edits.count == 0 && question.mask.count == 0) return;
    Entry* entries = next_;
    for (int id = thread(); id < size_; id += sampling_threads) {
      const bool allowed = id / 32 < question.mask.count
                               ? (work.masks[question.mask.first + id / 32] >> (id % 32) & 1) != 0
                               : question.mask.count == 0;
      entries[id] = {id, allowed ? row_[id] : -INFINITY};
    }
    __syncthreads();
    const Edit* edits = work.edits + question.edits.first;
    for (int first = thread(); first < question.edits.count; first += sampling_threads) {
      const Token token = edits[first].token;
      if (first > 0 && edits[first - 1].token == token) continue;
      float& logit = entries[token].logit;
      for (int i = first; i < question.edits.count && edits[i].token == token; ++i) {
        const float penalized = logit > 0 ? logit / edits[i].repetition : logit * edits[i].repetition;
        logit = edits[i].addend == -INFINITY ? -INFINITY : penalized + edits[i].addend;
      }
    }
    take_next(size_);
  }

  __device__ void keep_top_k(int k, float peak) {
    if (k == 0 || k >= size_) return;
    // The search below reads the list 32 times, so a short one is worth a few guesses.
    for (int gap = 4; gap <= 32; gap *= 2) {
      const float floor = peak - static_cast<float>(gap);
      if (sum([&](float logit) { return logit >= floor; }) < static_cast<Mass>(k)) continue;
      keep_at_least(floor);
      break;
    }
    const Cut cut = find_cut(size_ - k, [](float /*logit*/) { return Mass{1}; });
    const int last = index_of(cut.logit, sum([&](float logit) { return logit == cut.logit; }) - cut.dropped_ties - 1);
    keep([&](int index, float logit) { return logit > cut.logit || (logit == cut.logit && index <= last); });
  }

  __device__ void keep_top_p(double p, const Weighting& weighting) {
    if (p >= 1) return;
    const auto mass = [&](float logit) { return mass_of(logit, weighting); };
    const Mass total = sum(mass);
    Mass budget = static_cast<Mass>(round((1 - p) * static_cast<double>(total)));
    if (budget >= total) budget = total - 1;

    // Any tail that the budget pays for may go at once.
    float floor = weighting.peak;
    Mass tail = 0;
    float power = log2f(static_cast<float>(budget) / static_cast<float>(sampling::unit_mass));
    do {
      power -= 4;
      floor = weighting.peak + power / weighting.scale;
      tail = sum([&](float logit) { return logit < floor ? mass(logit) : 0; });
    } while (tail > budget);
    keep_at_least(floor);

    const Cut cut = find_cut(budget - tail, mass);
    const int first = index_of(cut.logit, cut.dropped_ties);
    keep([&](int index, float logit) { return logit > cut.logit || (logit == cut.logit && index >= first); });
  }

  __device__ void keep_at_least(double floor) {
    keep([&](int /*index*/, float logit) { return logit >= floor; });
  }

 private:
  struct Cut {
    float logit;        ///< The lowest logit that stays.
    Mass dropped_ties;  ///< How many of the tokens with exactly that logit go.
  };

  /// Gives lane w the sum over the share of warp w.
  template <class Term>
  __device__ static Mass sums_of_shares(Range range, Term term) {
    const Range share = share_of(range, warp());
    Mass sum = 0;
    for (int i = lane(); i < share.count; i += lanes) sum += term(share.first + i);
    return across_warps<lanes>(warp_sum(sum));
  }

  /// Drops tokens in ascending order of logit while the budget pays for them. The cut's key is found bit by bit.
  template <class Worth>
  __device__ Cut find_cut(Mass budget, Worth worth) const {
    std::uint32_t key = 0;
    Mass spent = 0;
    for (std::uint32_t bit = 0x80000000U; bit != 0; bit /= 2) {
      const Mass below = sum([&](float logit) { return key_of(logit) < (key | bit) ? worth(logit) : 0; });
      if (below > budget) continue;
      key |= bit;
      spent = below;
    }
    const float logit = __uint_as_float(key >> 31 != 0 ? key ^ 0x80000000U : ~key);
    return {logit, (budget - spent) / worth(logit)};
  }

  template <class Stays>
  __device__ void keep(Stays stays) {
    const auto staying = [&](int index) { return stays(index, (*this)[index].logit); };
    const int counts = static_cast<int>(sums_of_shares({0, size_}, staying));
    int written = warp_sum(lane() < warp() ? counts : 0);
    const Range share = share_of({0, size_}, warp());
    for (int first = 0; first < share.count; first += lanes) {
      const int index = share.first + first + lane();
      const bool kept = first + lane() < share.count && staying(index);
      const unsigned all = ballot(kept);
      if (kept) next_[written + __popc(all & ((1U << lane()) - 1))] = (*this)[index];
      written += __popc(all);
    }
    take_next(warp_sum(counts));
  }

  /// What has been written to `next_` becomes the list.
  __device__ void take_next(int size) {
    __syncthreads();
    Entry* written = next_;
    next_ = other_;
    entries_ = other_ = written;
    size_ = size;
  }

  const float* row_;
  int size_;
  const Entry* entries_ = nullptr;  ///< Null while the list is the row itself.
  Entry* next_;
  Entry* other_;
};

__device__ void report_logprobs(const Sampling& work, const Question& question, Shortlist list, float peak,
                                Reply& reply) {
  Weighting weighting = question.logprob_weighting;
  weighting.peak = peak;
  reply.total = list.sum([&](float logit) { return mass_of(logit, weighting); });
  reply.greedy = {list.index_of(peak), peak};
  for (int i = thread(); i < question.targets.count; i += sampling_threads) {
    Entry& target = work.entries[question.targets.first + i];
    target.logit = list[target.token].logit;
  }
  list.keep_top_k(question.top.count, peak);
  for (int i = thread(); i < question.top.count; i += sampling_threads) work.entries[question.top.first + i] = list[i];
  __syncthreads();  // The draw uses the same scratch.
}

/// Returns -1 where no token can be drawn.
__device__ Token draw(const Sampling& work, const Question& question, Shortlist list) {
  list.adjust(work, question);
  Weighting weighting = question.weighting;
  weighting.peak = list.peak();
  if (fabsf(weighting.peak) > FLT_MAX) return -1;
  if (question.greedy) return list.index_of(weighting.peak);

  list.keep_top_k(question.top_k, weighting.peak);
  list.keep_top_p(question.top_p, weighting);
  if (question.min_p_offset != -INFINITY) list.keep_at_least(weighting.peak + question.min_p_offset);
  const auto mass = [&](float logit) { return mass_of(logit, weighting); };
  return list[list.locate(__umul64hi(list.sum(mass), question.fraction), mass)].token;
}

__global__ void __launch_bounds__(sampling_threads) answer(const Sampling work) {
  const std::size_t index = blockIdx.x;
  const Question& question = work.questions[index];
  const Shortlist row(work.logits + index * work.stride, work.vocabulary, work.scratch + index * 2 * work.vocabulary);
  Reply reply;
  if (question.logprobs || question.draws) {
    const float peak = row.peak();
    reply.failed = fabsf(peak) > FLT_MAX;
    if (!reply.failed && question.logprobs) report_logprobs(work, question, row, peak, reply);
    if (!reply.failed && question.draws) {
      const Token token = draw(work, question, row);
      reply.failed = token < 0;
      if (!reply.failed) reply.drawn = row[token];
    }
  }
  if (thread() == 0) work.replies[index] = reply;
}

}  // namespace

void launch(Stream& stream, const Sampling& work) {
  launch_kernel(stream, answer, work.count, 1, sampling_threads, work);
}

}  // namespace dunnock::cuda
