#include "loading/towers.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "hub/cache.h"
#include "hub/names.h"

namespace dunnock::loading {
namespace {

namespace fs = std::filesystem;

constexpr std::array kinds = {MediaKind::image, MediaKind::audio};

/// The folder itself, or the mmproj file beside a GGUF. Nothing for a model that cannot have towers.
std::optional<models::Checkpoint> find_files(const ModelSource& source, const models::TextModel& text) {
  const models::Checkpoint& own = source.checkpoint;
  if (own.gguf() == nullptr) {
    const bool has_any = std::ranges::any_of(kinds, [&](MediaKind kind) { return models::has_tower(own, kind); });
    return has_any ? std::optional(own) : std::nullopt;
  }
  if (!models::may_have_tower(text)) return {};
  if (!source.has_folder) fail(ErrorKind::not_found, "if it has a tower, that is in an mmproj file: load that with it");
  fs::path folder = fs::absolute(own.path()).parent_path();
  const fs::path name = own.path().filename();
  std::vector<std::string> found = hub::mmproj_files(hub::files_in(folder, false), name.string());
  // A repository may keep the parts of each type in a folder of that name, and its mmproj files above those.
  if (found.empty() &&
      base::lower_case(name.string()).find(base::lower_case(folder.filename().string()) + "-0") != std::string::npos) {
    folder = folder.parent_path();
    found = hub::mmproj_files(hub::files_in(folder, false), name.string());
  }
  if (!found.empty()) return models::Checkpoint(folder / found[0]);
  fail(ErrorKind::not_found, "{}",
       own.tensors().starting_with("v.").empty()
           ? "if it has a tower, that is in an mmproj file, and none beside the model is clearly its own: name one "
             "with --mmproj"
           : "the tower in its GGUF is in Ollama's form, which is not supported: name an mmproj file with --mmproj");
}

/// Another model of the same shape, such as the one that a tower's model was made from, lacks the tokens.
void check_tokens(models::TowerSetup& setup, const ModelParts& parts) {
  const Tokenizer* tokenizer = parts.tokenizer.get();
  if (tokenizer == nullptr) fail(ErrorKind::unsupported, "it has no tokenizer");
  const auto is_token = [&](const std::string& text) {
    const std::vector<Token> ids = tokenizer->encode(text, {.at_start = false});
    return ids.size() == 1 && static_cast<std::size_t>(ids[0]) < parts.executor->info().vocabulary_size;
  };
  if (!is_token(setup.placeholder) && !setup.spare_placeholder.empty()) setup.placeholder = setup.spare_placeholder;
  for (const std::string& text : {setup.marker.substr(0, setup.marker.find('>') + 1), setup.placeholder}) {
    if (!is_token(text)) fail(ErrorKind::unsupported, "its vocabulary lacks {}, which the tower needs", text);
  }
}

}  // namespace

template <class Work>
bool Towers::attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (named_) throw;
    fault_ = error.what();
    return false;
  }
}

Towers::Towers(const ModelSource& source, std::optional<models::Checkpoint> mmproj)
    : text{source.reading.plan.architecture, source.reading.description.embedding.columns,
           source.reading.description.layer_embedding.has_value()},
      files(std::move(mmproj)),
      named_(files.has_value()) {
  if (!named_) attempt([&] { files = find_files(source, text); });
  if (!files) return;
  for (const MediaKind kind : kinds) {
    attempt([&] {
      if (models::has_tower(*files, kind)) setups.emplace(kind, models::set_up_tower(*files, kind, text));
    });
  }
  if (!setups.empty() || !fault_.empty()) return;
  attempt([&] { fail(ErrorKind::bad_file, "{} is no mmproj file: it has no tower", files->path().string()); });
}

void Towers::add_to(ModelParts& parts, const backends::Options& options) {
  for (const MediaKind kind : kinds) {
    const auto check = [&] {
      if (!parts.executor->info().takes_media) fail(ErrorKind::unsupported, "towers run only on the CPU");
      check_tokens(setups.at(kind), parts);
    };
    if (setups.contains(kind) && !attempt(check)) setups.erase(kind);
  }
  if (!setups.empty()) parts.media_encoder = make_encoder(*this, options, parts.executor);
  parts.why_no_media = fault_;
}

void Towers::add_to(ModelSummary& summary) const {
  summary.images = setups.contains(MediaKind::image);
  summary.audio = setups.contains(MediaKind::audio);
}

}  // namespace dunnock::loading
