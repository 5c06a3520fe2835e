#include "hub/names.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "base/ascii.h"
#include "base/utf8.h"
#include "formats/safetensors.h"

namespace dunnock::hub {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view extension = ".gguf";
constexpr auto drafter_kinds = std::to_array<std::string_view>({"mtp", "eagle3", "dflash", "dspark"});

bool is_name(std::string_view text) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789_.-";
  constexpr std::size_t max_length = 96;
  if (text.empty() || text.size() > max_length || base::lower_case(text).find_first_not_of(allowed) != none)
    return false;
  return text[0] != '.' && text[0] != '-' && text.find("--") == none && text.find("..") == none;
}

/// Removes `mark` and what follows it from `text`, and returns the latter.
std::optional<std::string_view> cut_at(std::string_view& text, char mark) {
  const std::size_t at = text.find(mark);
  if (at == none) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

/// The "-00002-of-00003" before a GGUF file's extension, or nothing.
std::string_view part_numbers(std::string_view file) {
  constexpr std::string_view form = "-00000-of-00000";
  file.remove_suffix(extension.size());
  if (file.size() < form.size()) return {};
  const std::string_view end = file.substr(file.size() - form.size());
  const auto fits = [](char wanted, char found) { return wanted == (found >= '0' && found <= '9' ? '0' : found); };
  return std::equal(form.begin(), form.end(), end.begin(), fits) ? end : "";
}

/// A model's path without its extension and part numbers.
std::string stem_of(std::string_view model) {
  return std::string(model.substr(0, model.size() - extension.size() - part_numbers(model).size()));
}

/// Whether `tag` is a whole word of `stem`, so that F16 is not found in BF16, nor Q4_K in Q4_K_M.
bool has_tag(std::string_view stem, std::string_view tag) {
  for (std::size_t at = stem.find(tag); at != none; at = stem.find(tag, at + 1)) {
    const std::size_t end = at + tag.size();
    const bool starts = at == 0 || std::string_view("-._/").find(stem[at - 1]) != none;
    if (starts && (end == stem.size() || stem[end] == '-' || stem[end] == '.')) return true;
  }
  return false;
}

/// `file` is in lower case.
bool is_companion(const std::string& file) {
  const std::string path = '/' + file;
  const auto is_drafter = [&](std::string_view kind) {
    const std::string start = '/' + std::string(kind);
    return path.find(start + '/') != none || path.compare(path.rfind('/'), start.size() + 1, start + '-') == 0;
  };
  return file.find("mmproj") != none || file.ends_with("imatrix.gguf") ||
         std::ranges::any_of(drafter_kinds, is_drafter);
}

/// What the names of a model's files in all types, and of its mmproj files, have in common.
std::string base_name(const std::string& file) {
  const std::string stem = base::lower_case(stem_of(file)).substr(file.rfind('/') + 1);
  std::string name;
  for (std::size_t start = 0, end = 0; start < stem.size(); start = end + 1) {
    end = std::min(stem.find_first_of("-._", start), stem.size());
    const std::string word = stem.substr(start, end - start);
    const std::string_view letters = std::string_view(word).substr(0, word.find_first_of("0123456789"));
    constexpr auto types = std::to_array<std::string_view>({"q", "iq", "tq", "f", "bf", "fp", "mxfp"});
    if (letters != word && std::ranges::count(types, letters) != 0) break;
    if (word != "mmproj" && word != "model" && word != "ud" && word != "i1") name += word;
  }
  return name;
}

}  // namespace

std::optional<ModelName> parse_model_name(std::string_view text) {
  for (const std::string_view prefix : {"https://huggingface.co/", "huggingface.co/", "hf.co/"}) {
    if (text.starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  const auto tag = cut_at(text, ':');
  const std::string_view revision = cut_at(text, '@').value_or("main");
  std::string_view owner = text;
  const std::string_view name = cut_at(owner, '/').value_or("");
  if (!is_name(owner) || !is_name(name) || !formats::stays_in_folder(revision) || tag == "") return std::nullopt;
  return ModelName{std::string(text), std::string(revision), std::string(tag.value_or(""))};
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == none;
}

bool is_etag(std::string_view text) {
  return text.size() <= 200 && is_file_name(text) && text.find('/') == none &&
         !base::lower_case(text).ends_with(".incomplete");
}

bool is_file_name(std::string_view text) {
  return formats::stays_in_folder(text) && base::printable(text, none) == text;
}

std::vector<std::string> gguf_models(const std::vector<std::string>& files) {
  const std::set<std::string> all(files.begin(), files.end());
  std::vector<std::string> models;
  for (const std::string& file : all) {
    const std::string lower = base::lower_case(file);
    if (!lower.ends_with(extension) || is_companion(lower)) continue;
    if (const std::string_view part = part_numbers(file); !part.empty() && !part.starts_with("-00001")) continue;
    const std::string unsplit = stem_of(file).append(extension);
    if (unsplit == file || !all.contains(unsplit)) models.push_back(file);  // Some are offered both ways.
  }
  return models;
}

std::vector<std::string> mmproj_files(const std::vector<std::string>& files, const std::string& model) {
  std::vector<std::string> found = files;
  std::erase_if(found, [](const std::string& file) {
    const std::string lower = base::lower_case(file);
    return !lower.ends_with(extension) || lower.find("mmproj") == none;
  });
  if (found.empty() || !base::lower_case(model).ends_with(extension)) return {};
  const std::string own = base_name(model);
  const auto is_own = [&](const std::string& file) { return base_name(file) == own; };
  const auto is_alike = [&](const std::string& file) {
    const std::string name = base_name(file);
    return name.find(own) != none || own.find(name) != none;
  };
  if (std::ranges::any_of(found, is_own) || !std::ranges::all_of(without_likely_drafters(gguf_models(files)), is_own)) {
    std::erase_if(found, std::not_fn(is_own));
  }
  std::erase_if(found, std::not_fn(is_alike));
  // Q8_0 is about twice as fast as floats, which only a model in floats is given first.
  const auto has = [](const std::string& file, std::string_view tag) { return has_tag(base::lower_case(file), tag); };
  const bool is_exact = has(model, "f16") || has(model, "bf16") || has(model, "f32");
  const std::array<std::string_view, 4> order = {is_exact ? "f16" : "q8_0", "f16", "bf16", "f32"};
  std::ranges::stable_sort(found, {}, [&](const std::string& file) {
    return std::ranges::find_if(order, [&](std::string_view tag) { return has(file, tag); });
  });
  return found;
}

std::vector<std::string> without_likely_drafters(const std::vector<std::string>& models) {
  std::vector<std::string> plain = models;
  std::erase_if(plain, [](const std::string& model) {
    const std::string stem = base::lower_case(stem_of(model));
    return std::ranges::any_of(drafter_kinds, [&](std::string_view kind) { return has_tag(stem, kind); });
  });
  return plain.empty() ? models : plain;
}

std::vector<std::string> pick_gguf(const std::vector<std::string>& models, std::string_view tag) {
  if (tag.empty()) {
    for (const std::string_view usual : {"Q4_K_M", "Q8_0", "Q4_0"}) {
      if (auto picked = pick_gguf(models, usual); !picked.empty()) return picked;
    }
    return without_likely_drafters(models);
  }
  const std::string wanted = base::lower_case(tag);
  for (const std::string& model : models) {
    if (base::lower_case(model) == wanted) return {model};
  }
  std::vector<std::string> picked = without_likely_drafters(models);
  std::erase_if(picked, [&](const std::string& model) { return !has_tag(base::lower_case(stem_of(model)), wanted); });
  return picked;
}

std::string tag_of(const std::string& model, const std::vector<std::string>& models) {
  const std::string stem = stem_of(model);
  const std::string last_word = stem.substr(stem.find_last_of("-./") + 1);
  return !last_word.empty() && pick_gguf(models, last_word) == std::vector{model} ? last_word : model;
}

}  // namespace dunnock::hub
