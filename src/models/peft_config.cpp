#include "models/peft_config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::models {
namespace {

constexpr std::size_t most_alphas = 4096;

/// Options that are used, that only say which tensors there are, or that matter only in training.
constexpr auto understood =
    std::to_array<std::string_view>({"alpha_pattern",  "auto_mapping",      "base_model_name_or_path",
                                     "eva_config",     "exclude_modules",   "fan_in_fan_out",
                                     "inference_mode", "layers_pattern",    "layers_to_transform",
                                     "lora_alpha",     "lora_dropout",      "megatron_core",
                                     "peft_version",   "qalora_group_size", "r",
                                     "rank_pattern",   "revision",          "runtime_config",
                                     "target_modules", "task_type",         "use_rslora"});

/// The others, such as PiSSA, take the first term out of the model's own weights.
bool leaves_the_model_alone(const base::Json& start) {
  constexpr auto harmless = std::to_array<std::string_view>({"gaussian", "eva", "orthogonal"});
  return start.is_bool() || std::ranges::count(harmless, start.as_string()) != 0;
}

bool is_supported(std::string_view key, const base::Json& value) {
  if (value.is_off()) return true;
  if (key == "peft_type") return value.as_string() == "LORA";
  if (key == "bias") return value.as_string() == "none";
  if (key == "init_lora_weights") return leaves_the_model_alone(value);
  return std::ranges::count(understood, key) != 0;
}

}  // namespace

PeftConfig::PeftConfig(const std::filesystem::path& path) : json_(base::Json::load(path)) {
  const auto require_supported = [&](std::string_view key, const base::Json& value) {
    if (is_supported(key, value)) return;
    fail(ErrorKind::unsupported, "{}: {} is {}, which is not supported", path.string(), base::printable(key),
         base::printable(value.dump()));
  };
  // First, since it is the cause where another method's options are unknown.
  require_supported("peft_type", json_.at("peft_type"));
  for (const auto& [key, value] : json_.members()) require_supported(key, value);

  const auto alphas = json_.get("alpha_pattern");
  if (!alphas) return;
  if (alphas->size() > most_alphas) alphas->reject(fmt::format("has more than {} patterns", most_alphas));
  for (const auto& [pattern, alpha] : alphas->members()) {
    const double value = alpha.as_double();
    try {
      alphas_.emplace_back(text::Pattern::regex(fmt::format(R"(\A(?:.*\.)?(?:{})\z)", pattern)), value);
    } catch (const Error&) {
      alpha.reject("is not under a regular expression that can be read", ErrorKind::unsupported);
    }
  }
}

double PeftConfig::scale(std::string_view module, std::size_t rank) const {
  const auto own = std::ranges::find_if(alphas_, [&](const auto& entry) {
    bool found = false;
    text::Effort effort(module.size());
    entry.first.find_all(module, effort, [&](TextRange /*match*/) { found = true; });
    return found;
  });
  const double alpha = own != alphas_.end() ? own->second : json_.get("lora_alpha", 8.0);
  const auto divisor = static_cast<double>(rank);
  return alpha / (json_.get("use_rslora", false) ? std::sqrt(divisor) : divisor);
}

bool PeftConfig::lists(std::string_view module) const {
  const auto targets = json_.get("target_modules");
  if (!targets || !targets->is_array()) return false;
  for (const char* limit : {"layers_to_transform", "exclude_modules"}) {
    if (const auto value = json_.get(limit); value && !value->is_off()) return false;
  }
  for (const base::Json& target : targets->items()) {
    if (module.ends_with(fmt::format(".{}", target.as_string()))) return true;
  }
  return false;
}

}  // namespace dunnock::models
