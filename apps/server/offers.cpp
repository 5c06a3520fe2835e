#include "offers.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "base/fail.h"
#include "dunnock/convert.h"
#include "dunnock/hub.h"

namespace dunnock::server {
namespace {

constexpr std::size_t context_where_none_is_stated = 4096;

/// About as many as a small model takes, in which the head's finer type counts most.
double bits_per_weight(Quantize quantize, std::size_t width) {
  const bool fills_blocks = width % 256 == 0;  // Otherwise the K-quants give way to wider types.
  switch (quantize) {
    case Quantize::q4_0:
      return 4.5;
    case Quantize::iq4_xs:
      return fills_blocks ? 5.0 : 5.5;
    case Quantize::q4_k_m:
      return fills_blocks ? 5.3 : 6.3;
    case Quantize::q5_k_m:
      return fills_blocks ? 6.0 : 6.7;
    case Quantize::q6_k:
      return fills_blocks ? 6.6 : 8.5;
    default:
      return 8.5;
  }
}

std::size_t bytes_in_memory(const ModelSummary& model, Quantize quantize) {
  if (quantize == Quantize::none) return model.bytes;
  const double bits = static_cast<double>(model.parameters) * bits_per_weight(quantize, model.width);
  return std::min(model.bytes, static_cast<std::uint64_t>(bits / 8));
}

std::size_t context_limit(const ModelSummary& model, std::size_t asked) {
  if (asked > 0) return model.context > 0 ? std::min(asked, model.context) : asked;
  return model.default_context > 0 ? model.default_context : context_where_none_is_stated;
}

/// The most models that fit together, if `offer` is one of them.
std::size_t most_beside(const ModelOffer& offer, const std::vector<ModelOffer>& offers, std::size_t weight_budget) {
  std::vector<std::size_t> others;
  for (const ModelOffer& other : offers) {
    if (&other != &offer) others.push_back(other.weight_bytes);
  }
  std::ranges::sort(others);
  std::size_t bytes = offer.weight_bytes;
  std::size_t count = 1;
  for (const std::size_t more : others) count += (bytes += more) <= weight_budget ? 1 : 0;
  return count;
}

}  // namespace

ModelOffer offer_model(const std::string& source, const LoadOptions& options) {
  const ModelSummary model = summarize_model(source, options.progress);
  // A relative path whose file has gone could be taken for a name on the Hub.
  const auto load = [path = std::filesystem::absolute(model.path).string(), options](std::size_t kv_budget) {
    LoadOptions local = options;
    local.kv_budget = kv_budget;
    local.progress = {};
    local.lora = {};
    return Model::load(path, local);
  };
  std::vector<AdapterOffer> adapters;
  const auto report = [&](const PullProgress& progress) {
    if (options.progress) options.progress(progress.file, progress.bytes, progress.total);
    return true;
  };
  for (const Lora& lora : options.lora) {
    pull(lora.source, {.on_progress = report, .adapter = true});
    adapters.push_back({short_name(lora.source), lora});
  }
  return {.name = model.name,
          .source = source,
          .load = load,
          .facts = {.context_limit = context_limit(model, options.context),
                    .can_chat = model.generates && !model.chat.templates.empty(),
                    .images = model.images || !options.mmproj.empty(),
                    .audio = model.audio},
          .weight_bytes = bytes_in_memory(model, options.quantize),
          .adapters = adapters};
}

std::size_t share_memory(std::vector<ModelOffer>& offers, const MemoryLimits& limits) {
  std::size_t weight_budget = limits.weights.value_or(limits.available / 2);
  std::size_t all_weights = 0;
  for (const ModelOffer& offer : offers) {
    if (limits.weights && offer.weight_bytes > *limits.weights) {
      fail(ErrorKind::invalid_argument, "{} takes {} MB, which is more than --model-memory", offer.name,
           offer.weight_bytes / 1'000'000 + 1);
    }
    weight_budget = std::max(weight_budget, offer.weight_bytes);
    all_weights += offer.weight_bytes;
  }
  const std::size_t taken = std::min(all_weights, weight_budget) + limits.reserved;
  const std::size_t spare = limits.available - std::min(limits.available, taken);
  // Weights that are mapped from a file may pass the memory, and their model still has to answer.
  const std::size_t kv = limits.kv.value_or(std::clamp(spare / 2, limits.available / 32, limits.available / 4));
  for (ModelOffer& offer : offers) offer.kv_budget = kv / most_beside(offer, offers, weight_budget);
  return weight_budget;
}

}  // namespace dunnock::server
