#include <algorithm>
#include <string>

#include "backends/cuda/cuda.h"
#include "backends/cuda/pass.h"
#include "backends/shared/paged_executor.h"
#include "base/fail.h"
#include "base/memory.h"

namespace dunnock::cuda {
namespace {

// Change this with any change to the bits of the KV cache or to its layout: saved sessions then compute theirs again.
constexpr std::string_view arithmetic_version = "cuda-1";

// The kernels count the values of a pass in an int.
constexpr std::size_t max_columns = std::size_t{1} << 18;

// What the KV cache leaves free, for graphs and for the lists that a pass uploads.
constexpr std::size_t spare_bytes = std::size_t{128} << 20;

[[noreturn]] void refuse(std::string_view feature) {
  fail(ErrorKind::unsupported, "this model has {}, which the CUDA executor lacks: use the device cpu", feature);
}

void require_support(const models::Description& model) {
  if (model.layer_embedding) refuse("an embedding for each layer");
  if (model.logit_cap != 0) refuse("capped logits");
  std::size_t sharing = 0;
  for (const models::Layer& layer : model.layers) {
    const auto* attention = std::get_if<models::Attention>(&layer.mixer);
    if (attention == nullptr) refuse("recurrent layers");
    if (attention->gated) refuse("gated attention");
    if (attention->kv_source) refuse("layers that share keys and values");
    if (attention->value_norm) refuse("a norm on its values");
    if (attention->head_width > max_head_width) refuse(fmt::format("heads wider than {}", max_head_width));
    if (layer.output_scale != 1) refuse("a scale on its layers' outputs");
    if (sharing == 0) sharing = attention->heads / attention->kv_heads;
    if (attention->heads != sharing * attention->kv_heads) refuse("layers that group their heads differently");
    if (std::max({model.embedding.columns, attention->heads * base::round_up(attention->head_width, block_columns),
                  layer.feed_forward.up.weight.rows}) > max_columns) {
      refuse(fmt::format("layers wider than {}", max_columns));
    }
  }
}

class DevicePages final : public backends::PageMemory {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const override { return cuda::allocate(bytes, spare_bytes); }
  void copy(void* to, const void* from, std::size_t bytes) const override { cuda::transfer(to, from, bytes); }
  std::size_t padded_width(std::size_t head_width) const override { return base::round_up(head_width, block_columns); }
  std::size_t state_floats(const models::Mixer& /*mixer*/) const override { refuse("recurrent layers"); }

  void clear_positions(Half* head_page, std::size_t padded_width, std::size_t first) const override {
    const auto width = static_cast<int>(padded_width);
    for (auto position = static_cast<int>(first); position < page_tokens; ++position) {
      for (int i = 0; i < width; ++i)
        head_page[key_index(position, i, width)] = head_page[value_index(position, i, width)] = {};
    }
  }
};

class CudaExecutor final : public backends::PagedExecutor {
 public:
  CudaExecutor(const models::Description& model, const backends::Options& options, const std::string& generation)
      : PagedExecutor(model, std::make_unique<DevicePages>(), options.state_budget),
        weights_(model, options),
        pass_(weights_, store()),
        info_{
            .vocabulary_size = model.head.value_or(model.embedding).rows,
            .trained_context = model.trained_context,
            // Generations of tensor cores round differently.
            .arithmetic = options.arithmetic(fmt::format("{} {}", arithmetic_version, generation)),
            .isa = generation,
            .weight_bytes = weights_.bytes,
            .fork_bytes = store().fork_bytes(),
        } {}

  const ExecutorInfo& info() const override { return info_; }

 private:
  // Pages may be copied or released once this has ended in any way, so the device must be done with them.
  void compute(std::span<Run> batch) override {
    try {
      for (const Run& run : batch) {
        for (std::size_t first = 0; first < run.tokens.size();) {
          const std::size_t count = std::min(run.tokens.size() - first, pass_.room());
          pass_.add(run, sequence_of(run), first, count);
          first += count;
          if (pass_.room() == 0) pass_.run();
        }
      }
      pass_.run();
    } catch (...) {
      pass_.finish();
      throw;
    }
    if (const backends::Fault fault = pass_.finish(); fault.kind != backends::Fault::Kind::none) report(fault);
  }

  Weights weights_;
  Pass pass_;
  ExecutorInfo info_;
};

}  // namespace

void require_device() { open_device(); }

std::unique_ptr<Executor> make_executor(const models::Description& model, const backends::Options& options) {
  require_support(model);
  return std::make_unique<CudaExecutor>(model, options, open_device());
}

}  // namespace dunnock::cuda
