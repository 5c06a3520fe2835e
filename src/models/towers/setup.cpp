#include "models/towers/setup.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/fail.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "models/towers/tower_reader.h"

namespace dunnock::models {
namespace {

struct Family {
  TowerSetup (*set_up)(TowerReader&);
  MediaKind kind;
  std::string_view model_type;      ///< In config.json.
  std::string_view projector_type;  ///< In an mmproj file.
  std::string_view text;            ///< What the names of its text models' architectures start with.
};

constexpr auto families = std::to_array<Family>({
    {gemma3_vision, MediaKind::image, "gemma3", "gemma3", "gemma3"},
    {gemma4_vision, MediaKind::image, "gemma4", "gemma4v", "gemma4"},
    {gemma4_audio, MediaKind::audio, "gemma4", "gemma4a", "gemma4"},
    {qwen3_vision, MediaKind::image, "qwen3_vl", "qwen3vl_merger", "qwen3vl"},
    {qwen3_vision, MediaKind::image, "qwen3_5", "qwen3vl_merger", "qwen35"},
    {qwen3_vision, MediaKind::image, "qwen3_5_moe", "qwen3vl_merger", "qwen35"},
    {smolvlm_vision, MediaKind::image, "idefics3", "idefics3", "llama"},
    {smolvlm_vision, MediaKind::image, "smolvlm", "idefics3", "llama"},
});

const Family& find_family(const Checkpoint& files, MediaKind kind, const TextModel& text) {
  const formats::Gguf* gguf = files.gguf();
  const std::string_view type = gguf != nullptr ? gguf->get(fmt::format("clip.{}.projector_type", tower_word(kind)),
                                                            gguf->get("clip.projector_type", ""))
                                                : files.config().at("model_type").as_string();
  bool known = false;
  for (const Family& family : families) {
    if (family.kind != kind || type != (gguf != nullptr ? family.projector_type : family.model_type)) continue;
    if (text.architecture.starts_with(family.text)) return family;
    known = true;
  }
  fail(ErrorKind::unsupported, "{}: the {} tower of type \"{}\" {}", files.path().string(), tower_word(kind),
       base::printable(type), known ? "does not go with a " + text.architecture + " model" : "is not supported");
}

TowerSetup set_up(TowerReader& reader, const Checkpoint& files, MediaKind kind) {
  const Family& family = find_family(files, kind, reader.text());
  const Name output = {.gguf = "projection_dim"};
  if (const std::size_t width = reader.size(output, reader.text().width); width != reader.text().width) {
    reader.reject(output, fmt::format("is {}, but the model's width is {}", width, reader.text().width));
  }
  TowerSetup setup = family.set_up(reader);
  std::visit([](const auto& settings) { media::validate(settings); }, setup.input);
  return setup;
}

}  // namespace

bool may_have_tower(const TextModel& text) {
  return std::ranges::any_of(families, [&](const Family& own) { return text.architecture.starts_with(own.text); });
}

bool has_tower(const Checkpoint& files, MediaKind kind) {
  if (files.gguf() != nullptr) return files.gguf()->get(fmt::format("clip.has_{}_encoder", tower_word(kind)), false);
  return files.config().get(fmt::format("{}_config", tower_word(kind))).has_value();
}

std::string tower_settings_text(const Checkpoint& files) {
  std::string text;
  for (const char* name : {"config.json", "processor_config.json", "preprocessor_config.json"}) {
    if (files.gguf() == nullptr && files.has_file(name)) text += base::read_text_file(files.path() / name);
  }
  return text;
}

TowerSetup set_up_tower(const Checkpoint& files, MediaKind kind, const TextModel& text) {
  TowerReader reader(files, kind, text);
  return set_up(reader, files, kind);
}

Tower read_tower(const Checkpoint& files, MediaKind kind, const TextModel& text) {
  TowerReader reader(files, kind, text);
  Tower tower = set_up(reader, files, kind).read(reader);
  reader.check_settings_read();
  return tower;
}

}  // namespace dunnock::models
