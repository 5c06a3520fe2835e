#include "hub/selection.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"

namespace dunnock::hub {
namespace {

using Names = std::vector<std::string>;

constexpr std::array vital_settings = {"config.json", "generation_config.json", "tokenizer.json",
                                       "tokenizer_config.json", "chat_template.jinja"};

constexpr std::array processor_settings = {"preprocessor_config.json", "processor_config.json"};

bool has(const Names& files, std::string_view name) {
  return std::find(files.begin(), files.end(), name) != files.end();
}

/// The file that `formats::open_safetensors` would start from, or nothing.
std::string safetensors_entry(const Names& files) {
  for (const std::string_view usual : {formats::safetensors_name, formats::safetensors_index_name}) {
    if (has(files, usual)) return std::string(usual);
  }
  Names found = files;
  std::erase_if(found, [](const std::string& file) {
    return !file.ends_with(".safetensors") || file.find('/') != std::string::npos;
  });
  return found.size() == 1 && found[0].find("-of-") == std::string::npos ? found[0] : "";
}

bool selects_adapter(const ModelName& name, const Names& files) {
  if (!has(files, formats::adapter_config_name) || !has(files, formats::adapter_weights_name)) return false;
  return name.adapter || (safetensors_entry(files) == formats::adapter_weights_name && gguf_models(files).empty());
}

Selection select_adapter(const ModelName& name) {
  Selection selection = {.settings = {std::string(formats::adapter_config_name)},
                         .weights = {std::string(formats::adapter_weights_name)}};
  // The cache may hold only the adapter of a repository that also has a model.
  if (!name.adapter)
    selection.missed = {std::string(formats::safetensors_name), std::string(formats::safetensors_index_name)};
  return selection;
}

/// The files of sentence-transformers, which say how a model embeds. Its modules lie in folders such as 1_Pooling.
void add_modules(const Names& files, Selection& selection) {
  const auto add = [&](const char* file) {
    (has(files, file) ? selection.settings : selection.missed).emplace_back(file);
  };
  add("modules.json");
  if (!has(files, "modules.json")) return;
  add("sentence_bert_config.json");
  add("config_sentence_transformers.json");
  bool has_module = false;
  for (const std::string& file : files) {
    const std::filesystem::path path = file;
    const std::string folder = path.parent_path().string();
    const std::size_t number = folder.find_first_not_of("0123456789");
    if (number == 0 || number == std::string::npos || folder[number] != '_') continue;
    if (path.filename() != "config.json" && path.filename() != formats::safetensors_name) continue;
    selection.settings.push_back(file);
    has_module = true;
  }
  if (!has_module) selection.missed.emplace_back("1_Pooling/config.json");
}

Selection select_folder(const Names& files, Names weights) {
  Selection selection = {.weights = std::move(weights)};
  for (const char* file : vital_settings) (has(files, file) ? selection.settings : selection.missed).emplace_back(file);
  for (const std::string& file : files) {
    const bool is_template = file.starts_with("additional_chat_templates/") && file.ends_with(".jinja");
    if (is_template || file == "special_tokens_map.json" || file == "chat_template.json") {
      selection.settings.push_back(file);
    }
  }
  if (selection.weights.empty()) return selection;
  add_modules(files, selection);
  for (const char* file : processor_settings) {
    if (has(files, file)) selection.towers.emplace_back(file);
  }
  return selection;
}

std::string choices(const Names& offered, const Names& models) {
  constexpr std::size_t most = 40;
  std::string text;
  for (std::size_t i = 0; i < std::min(offered.size(), most); ++i) {
    text += (i == 0 ? "" : ", ") + base::printable(tag_of(offered[i], models));
  }
  return offered.size() > most ? text + ", ..." : text;
}

Selection select_gguf(const ModelName& name, const Names& files, const Names& models, bool tokenizer_only) {
  const Names picked = pick_gguf(models, name.tag);
  if (picked.empty()) {
    fail(ErrorKind::not_found, "{} has no GGUF file for \"{}\"; it has {}", name.repository, base::printable(name.tag),
         models.empty() ? "none at all" : choices(models, models));
  }
  if (picked.size() > 1) {
    fail(ErrorKind::invalid_argument, "{} has several GGUF files that fit; name one after a colon: {}", name.repository,
         choices(picked, models));
  }
  Selection selection = {.entry = picked[0], .weights = tokenizer_only ? picked : formats::gguf_part_names(picked[0])};
  // Unlike a person's folder, a repository holds forms of one model, whatever they are called.
  Names own = files;
  std::erase_if(own, [&](const std::string& file) { return file != picked[0] && has(models, file); });
  for (const std::string& file : tokenizer_only ? Names() : mmproj_files(own, picked[0])) {
    const std::filesystem::path folder = std::filesystem::path(file).parent_path();
    const bool is_near = folder.empty() || folder == std::filesystem::path(picked[0]).parent_path();
    if (is_near && selection.towers.empty()) selection.towers = {file};
  }
  if (name.tag.empty())
    selection.missed.emplace_back(name.adapter ? formats::adapter_config_name : formats::safetensors_name);
  return selection;
}

}  // namespace

Names Selection::weights_with_shards(const std::filesystem::path& snapshot) const {
  if (!has(weights, formats::safetensors_index_name)) return weights;
  Names all = formats::shard_names(snapshot / formats::safetensors_index_name);
  all.emplace_back(formats::safetensors_index_name);
  return all;
}

Names Selection::all_missed(const std::filesystem::path& snapshot) const {
  Names all = missed;
  if (!has(settings, "config.json") || weights.empty()) return all;
  // A search and not a parse, so that a damaged file is left for loading to report.
  if (base::read_text_file(snapshot / "config.json").find("\"vision_config\"") == std::string::npos) return all;
  for (const char* file : processor_settings) {
    if (!has(towers, file)) all.emplace_back(file);
  }
  return all;
}

Selection select(const ModelName& name, const Names& files, bool tokenizer_only) {
  if (name.tag.empty()) {
    if (selects_adapter(name, files) && !tokenizer_only) return select_adapter(name);
    if (tokenizer_only && has(files, "tokenizer.json")) return select_folder(files, {});
    const std::string weights = safetensors_entry(files);
    if (!weights.empty() && has(files, "config.json") && !name.adapter)
      return select_folder(files, tokenizer_only ? Names() : Names{weights});
  }
  const Names models = gguf_models(files);
  if (name.adapter && name.tag.empty() && models.empty()) {
    fail(ErrorKind::unsupported, "{} has no LoRA adapter as safetensors or GGUF", name.repository);
  }
  if (!name.tag.empty() || !models.empty()) return select_gguf(name, files, models, tokenizer_only);
  if (!safetensors_entry(files).empty()) fail(ErrorKind::unsupported, "{} has no config.json", name.repository);
  fail(ErrorKind::unsupported, "{} has no weights as safetensors or GGUF", name.repository);
}

std::optional<CachedCopy> find_cached(const Cache& cache, const ModelName& name, bool tokenizer_only) {
  CachedCopy copy = {.commit = cache.commit_of(name.revision)};
  if (copy.commit.empty()) return std::nullopt;
  const Names files = files_in(cache.snapshot(copy.commit), true);
  Names missed;
  try {
    copy.selection = select(name, files, tokenizer_only);
    const Names weights = copy.selection.weights_with_shards(cache.snapshot(copy.commit));
    if (!std::ranges::all_of(weights, [&](auto& file) { return has(files, file); })) return std::nullopt;
    missed = copy.selection.all_missed(cache.snapshot(copy.commit));
  } catch (const Error&) {
    return std::nullopt;  // What the Hub has decides which error is the true one.
  }
  copy.complete = std::ranges::all_of(missed, [&](auto& file) { return cache.is_known_absent(copy.commit, file); });
  return copy;
}

}  // namespace dunnock::hub
