#include "models/modules.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "base/fail.h"
#include "base/json.h"
#include "base/utf8.h"
#include "formats/safetensors.h"

namespace dunnock::models {
namespace {

using base::Json;
using Words = std::initializer_list<std::string_view>;
namespace fs = std::filesystem;

constexpr std::size_t max_modules = 16;

[[noreturn]] void refuse(const Json& value) {
  value.reject(fmt::format("{} is not supported", base::printable(value.dump())), ErrorKind::unsupported);
}

void require_one_of(const Json& config, std::string_view key, Words choices) {
  const auto value = config.get(key);
  if (value && std::ranges::count(choices, value->as_string()) == 0) refuse(*value);
}

/// Any other key has to be null, false or empty.
void require_only(const Json& config, Words known) {
  for (const auto& [key, value] : config.members()) {
    if (!value.is_off() && std::ranges::count(known, key) == 0) refuse(value);
  }
}

void require_sentence_input(const Json& config) {
  require_one_of(config, "module_input_name", {"sentence_embedding"});
  require_one_of(config, "module_output_name", {"sentence_embedding"});
}

void read_transformer(const Json& config, Modules& modules) {
  require_only(config, {"max_seq_length", "do_lower_case", "transformer_task", "modality_config", "module_output_name",
                        "unpad_inputs"});
  modules.settings.max_tokens = config.get<std::size_t>("max_seq_length", 0);
  modules.settings.lower_case = config.get("do_lower_case", false);
  if (!modules.pools) return;
  require_one_of(config, "transformer_task", {"feature-extraction"});
  require_one_of(config, "module_output_name", {"token_embeddings"});
  const auto modalities = config.get("modality_config");
  if (const auto message = modalities ? modalities->get("message") : std::nullopt) {
    message->reject("embedding through the chat template is not supported", ErrorKind::unsupported);
  }
}

void read_prompts(const Json& config, EmbeddingSettings& settings) {
  require_one_of(config, "model_type", {"SentenceTransformer", "CrossEncoder"});
  if (const auto dimensions = config.get("truncate_dim")) refuse(*dimensions);
  if (const auto prompts = config.get("prompts")) {
    for (const auto& [name, text] : prompts->members()) {
      settings.prompts[std::string(name)] = text.is_null() ? "" : text.as_string();
    }
  }
  if (const auto name = config.get("default_prompt_name")) {
    settings.default_prompt_name = name->as_string();
    if (!settings.prompts.contains(settings.default_prompt_name)) name->reject("is not among the prompts");
  }
}

Pooling pooling_of(const Json& config) {
  if (const auto stated = config.get("pooling_mode")) {
    const Json mode = stated->is_array() && stated->size() == 1 ? stated->at(std::size_t{0}) : *stated;
    const std::string_view name = mode.is_string() ? mode.as_string() : "";
    if (name == "cls") return Pooling::first;
    if (name == "lasttoken") return Pooling::last;
    if (name != "mean") refuse(mode);
    return Pooling::mean;
  }
  const bool first = config.get("pooling_mode_cls_token", false);
  const bool last = config.get("pooling_mode_lasttoken", false);
  if (int{first} + int{last} + int{config.get("pooling_mode_mean_tokens", false)} > 1) {
    config.reject("several kinds of pooling at once are not supported", ErrorKind::unsupported);
  }
  if (first) return Pooling::first;
  return last ? Pooling::last : Pooling::mean;
}

void read_pooling(const Json& config, Modules& modules) {
  require_only(config, {"word_embedding_dimension", "embedding_dimension", "include_prompt", "pooling_mode",
                        "pooling_mode_cls_token", "pooling_mode_mean_tokens", "pooling_mode_lasttoken"});
  modules.pools = true;
  modules.settings.pooling = pooling_of(config);
  modules.settings.pools_prompt = config.get("include_prompt", true);
}

DenseModule read_dense(const Json& config, std::string_view folder) {
  require_only(config, {"in_features", "out_features", "bias", "activation_function", "module_input_name",
                        "module_output_name"});
  require_sentence_input(config);
  constexpr const char* tanh = "torch.nn.modules.activation.Tanh";
  require_one_of(config, "activation_function", {tanh, "torch.nn.modules.linear.Identity"});
  return {.folder = std::string(folder),
          .inputs = config.at("in_features").as<std::size_t>(),
          .outputs = config.at("out_features").as<std::size_t>(),
          .bias = config.get("bias", true),
          .tanh = config.get("activation_function", tanh) == tanh};
}

/// The class's name, wherever in the package it lives. Empty for a class from elsewhere.
std::string_view kind_of(const Json& module) {
  const std::string_view type = module.at("type").as_string();
  return type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : "";
}

void read_module(const fs::path& root, const Json& module, Modules& modules) {
  const std::string_view kind = kind_of(module);
  const std::string_view folder = module.at("path").as_string();
  if (!formats::stays_in_folder(folder)) module.at("path").reject("is not a folder of the model");
  const fs::path config = root / folder / "config.json";
  const bool is_first = !modules.pools && modules.answers.empty();
  if (kind == "Pooling" && is_first) {
    read_pooling(Json::load(config), modules);
  } else if (kind == "Dense" && modules.pools && !modules.settings.normalize) {
    modules.dense.push_back(read_dense(Json::load(config), folder));
  } else if (kind == "Normalize" && modules.pools) {
    if (const auto own = Json::load_if_present(config)) require_sentence_input(*own);
    modules.settings.normalize = true;
  } else if (kind == "LogitScore" && is_first) {
    const Json own = Json::load(config);
    modules.answers.push_back(own.at("true_token_id").as<Token>());
    if (const auto no = own.get("false_token_id")) modules.answers.push_back(no->as<Token>());
  } else {
    module.reject(fmt::format("the module {} is not supported here (known, in this order: Pooling, Dense, Normalize)",
                              base::printable(module.at("type").as_string())),
                  ErrorKind::unsupported);
  }
}

}  // namespace

Modules read_modules(const fs::path& folder) {
  Modules modules;
  const auto list = Json::load_if_present(folder / "modules.json");
  if (!list) return modules;
  if (list->size() == 0 || list->size() > max_modules)
    list->reject(fmt::format("must list 1 to {} modules", max_modules));
  const Json first = list->at(std::size_t{0});
  if (kind_of(first) != "Transformer") refuse(first.at("type"));
  if (!first.at("path").as_string().empty()) refuse(first.at("path"));
  for (std::size_t i = 1; i < list->size(); ++i) read_module(folder, list->at(i), modules);
  if (const auto config = Json::load_if_present(folder / "sentence_bert_config.json"))
    read_transformer(*config, modules);
  if (const auto config = Json::load_if_present(folder / "config_sentence_transformers.json")) {
    read_prompts(*config, modules.settings);
  }
  return modules;
}

}  // namespace dunnock::models
