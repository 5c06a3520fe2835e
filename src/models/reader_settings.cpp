#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "models/reader.h"

namespace dunnock::models {
namespace {

std::vector<std::int64_t> layer_list(const formats::GgufValue& value) {
  if (value.size() > Reader::max_layers) {
    value.reject(fmt::format("{} entries are more than the limit of {} layers", value.size(), Reader::max_layers));
  }
  return value.integers();
}

/// Some GGUFs repeat a size for each layer.
double uniform_number(const formats::GgufValue& value) {
  if (!value.is_array()) return value.as_double();
  const auto items = layer_list(value);
  if (items.empty() || std::count(items.begin(), items.end(), items[0]) != std::ssize(items)) {
    value.reject("a value that differs between layers is not supported");
  }
  return static_cast<double>(items[0]);
}

bool is_set(const base::Json& value) { return value.is_number() ? value.as_double() != 0 : !value.is_off(); }

bool is_set(const formats::GgufValue& value) {
  if (value.type() == formats::GgufType::boolean) return value.as_bool();
  if (value.type() == formats::GgufType::string) return !value.as_string().empty();
  return value.is_array() ? value.size() != 0 : value.as_double() != 0;
}

/// Whether a GGUF's key changes no logit of a model whose architecture does not ask for it.
bool is_harmless(std::string_view key) {
  constexpr auto starts = std::to_array<std::string_view>(
      {// Parts that would show as tensors, or that text never reaches.
       "expert_", "ssm.", "shortconv.", "classifier.", "pooling_type", "vision.", "audio.", "mm.",
       // Sizes that the tensors settle.
       "vocab_size", "embedding_length_out", "attention.head_count_kv", "attention.key_length",
       "attention.value_length",
       // Parameters of what is switched off or absent.
       "attention.layer_norm_epsilon", "rope.freq_base_swa", "rope.scaling.yarn_beta_", "rope.scaling.yarn_attn_factor",
       "rope.scaling.yarn_ext_factor", "rope.scaling.yarn_truncate", "rope.scale_linear",
       // Notes that converters have written into files of any architecture.
       "tensor_data_layout", "use_parallel_residual", "rope.scaling.finetuned"});
  return key.ends_with("_token_id") ||
         std::ranges::any_of(starts, [&](std::string_view start) { return key.starts_with(start); });
}

bool to_flag(const base::Json& item, std::string_view no, std::string_view yes) {
  if (yes.empty()) return item.is_bool() ? item.as_bool() : item.as_int() != 0;
  const std::string_view word = item.as_string();
  if (word != no && word != yes) {
    item.reject(fmt::format("\"{}\" is not supported", base::printable(word)), ErrorKind::unsupported);
  }
  return word == yes;
}

}  // namespace

Reader::Reader(const Checkpoint& checkpoint, std::string gguf_architecture, std::size_t context)
    : checkpoint_(checkpoint), context_(context), plan_{.architecture = std::move(gguf_architecture)} {
  if (is_gguf()) return;
  if (auto text = checkpoint.config().get("text_config")) configs_.push_back(std::move(*text));
  configs_.push_back(checkpoint.config());
}

void Reader::assume(std::string_view defaults) {
  if (!is_gguf()) configs_.push_back(base::Json::parse(defaults));
}

std::optional<base::Json> Reader::config(std::string_view key) const {
  if (key.empty()) return {};
  for (const base::Json& config : configs_) {
    if (config.contains(key)) return config.get(key);
  }
  return {};
}

const formats::GgufValue* Reader::metadata(std::string_view key) const {
  const formats::GgufValue* value = find_metadata(key);
  metadata_read_.insert(value);
  return value;
}

bool Reader::is_named(std::string_view word) const {
  if (!is_gguf()) return false;
  return std::ranges::any_of(std::array{"general.name", "general.base_model.0.name"}, [&](const char* key) {
    std::string name = base::lower_case(checkpoint_.gguf()->get(key, ""));
    std::ranges::replace(name, ' ', '-');
    return name.find(word) != std::string::npos;
  });
}

const formats::GgufValue* Reader::find_metadata(std::string_view key) const {
  if (!is_gguf() || key.empty()) return nullptr;
  return checkpoint_.gguf()->find(fmt::format("{}.{}", plan_.architecture, key));
}

std::optional<double> Reader::find_number(const Name& name) const {
  if (const auto* value = metadata(name.gguf)) return uniform_number(*value);
  if (const auto value = config(name.hf)) return value->as_double();
  if (const auto value = assumed_in_gguf_.find(name.gguf); is_gguf() && value != assumed_in_gguf_.end()) {
    return value->second;
  }
  return {};
}

std::size_t Reader::size(const Name& name, std::optional<std::size_t> fallback) {
  const auto found = find_number(name);
  if (!found && !fallback) reject(name, "is missing");
  const double value = found ? *found : static_cast<double>(*fallback);
  const int least = fallback == 0 ? 0 : 1;
  if (std::floor(value) != value || value < least || value > max_size) {
    reject(name, fmt::format("is {}, but must be a whole number from {} to {}", value, least, max_size));
  }
  if (!name.gguf.empty() && value != 0) note(name.gguf, static_cast<std::uint32_t>(value));
  return static_cast<std::size_t>(value);
}

std::vector<std::size_t> Reader::layer_sizes(const Name& name, std::size_t layers) {
  const auto* value = metadata(name.gguf);
  std::vector<std::size_t> sizes;
  if (value == nullptr || !value->is_array()) {
    sizes.assign(layers, size(name));
    return sizes;
  }
  for (const std::int64_t item : layer_list(*value)) {
    if (item < 0 || static_cast<std::size_t>(item) > max_size) reject(name, fmt::format("cannot hold {}", item));
    sizes.push_back(static_cast<std::size_t>(item));
  }
  if (sizes.size() < layers) reject(name, fmt::format("has {} entries for {} layers", sizes.size(), layers));
  sizes.resize(layers);
  return sizes;
}

float Reader::number(const Name& name, std::optional<float> fallback) {
  refuse_null(name);
  const auto found = find_number(name);
  if (!found && !fallback) reject(name, "is missing");
  const double value = found ? *found : *fallback;
  if (std::isnan(value) || value < std::numeric_limits<float>::min() || value > std::numeric_limits<float>::max()) {
    reject(name, fmt::format("is {}, but must be a finite number above 0", value));
  }
  if (!name.gguf.empty()) note(name.gguf, static_cast<float>(value));
  return static_cast<float>(value);
}

bool Reader::flag(const Name& name, bool fallback) const {
  if (const auto* value = metadata(name.gguf)) return value->as_bool();
  if (const auto value = config(name.hf)) return value->as_bool();
  return find_number(name).value_or(fallback ? 1 : 0) != 0;
}

std::optional<std::vector<bool>> Reader::layer_flags(const Name& name, std::size_t layers, std::string_view no,
                                                     std::string_view yes) const {
  std::vector<bool> flags;
  if (const auto* value = find_metadata(name.gguf); value != nullptr && value->is_array()) {
    for (const std::int64_t item : layer_list(*metadata(name.gguf))) flags.push_back(item != 0);
  } else if (const auto list = config(name.hf)) {
    for (const base::Json& item : list->items()) flags.push_back(to_flag(item, no, yes));
  } else {
    return {};
  }
  if (flags.size() < layers) reject(name, fmt::format("has {} entries for {} layers", flags.size(), layers));
  flags.resize(layers);
  return flags;
}

void Reader::refuse(const Name& name) const {
  if (std::find(accepted_.begin(), accepted_.end(), name) != accepted_.end()) return;
  const auto* in_gguf = metadata(name.gguf);
  const auto in_config = config(name.hf);
  if ((in_gguf != nullptr && is_set(*in_gguf)) || (in_config && is_set(*in_config))) {
    unsupported(name, "is set");
  }
}

void Reader::accept(const Name& name) {
  accepted_.push_back(name);
  metadata_read_.insert(find_metadata(name.gguf));
}

void Reader::refuse_null(const Name& name) const {
  const auto has_key = [&](const base::Json& config) { return config.contains(name.hf); };
  if (!name.hf.empty() && !config(name.hf) && std::any_of(configs_.begin(), configs_.end(), has_key)) {
    reject(name, "is null, but must be a number");
  }
}

void Reader::require_one_of(std::string_view key, std::initializer_list<std::string_view> choices) const {
  const auto value = config(key);
  if (!value || std::find(choices.begin(), choices.end(), value->as_string()) != choices.end()) return;
  reject({std::string(key)},
         fmt::format("is \"{}\", but only \"{}\" is supported", base::printable(value->as_string()), *choices.begin()),
         ErrorKind::unsupported);
}

void Reader::check_settings_read() const {
  if (!is_gguf()) return;
  const std::string prefix = plan_.architecture + '.';
  for (const formats::GgufValue& value : checkpoint_.gguf()->metadata()) {
    if (!value.key().starts_with(prefix) || metadata_read_.contains(&value)) continue;
    const std::string_view key = value.key().substr(prefix.size());
    if (is_set(value) && !is_harmless(key)) {
      unsupported({.gguf = base::printable(key)}, "is set");
    }
  }
}

void Reader::reject(const Name& name, std::string_view problem, ErrorKind kind) const {
  if (is_gguf()) fail(kind, "{}: {}.{} {}", checkpoint_.path().string(), plan_.architecture, name.gguf, problem);
  fail(kind, "{}: {} {}", (checkpoint_.path() / "config.json").string(), name.hf, problem);
}

void Reader::unsupported(const Name& name, std::string_view state) const {
  reject(name, fmt::format("{}, which is not supported", state), ErrorKind::unsupported);
}

}  // namespace dunnock::models
