#include "loading/towers.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "backends/cpu/tower.h"
#include "base/ascii.h"
#include "base/checksum.h"
#include "base/fail.h"
#include "base/memory.h"
#include "base/os/input_file.h"
#include "hub/cache.h"
#include "hub/names.h"
#include "media/files.h"
#include "models/towers/setup.h"

namespace dunnock::loading {
namespace {

using models::TowerSetup;
namespace fs = std::filesystem;

// Change this with any change to the bits of a tower's rows: saved sessions then compute their KV again.
constexpr std::string_view arithmetic_version = "towers-1";
constexpr std::size_t max_patches = 65'536;  // In one view. It is what Qwen's processor gives at most.
constexpr std::array kinds = {MediaKind::image, MediaKind::audio};

std::string repeated(const std::string& text, std::size_t count) {
  std::string all;
  for (std::size_t i = 0; i < count; ++i) all += text;
  return all;
}

media::PictureLayout lay_out(const Media& picture, const media::PictureSettings& settings) {
  const media::PictureLayout layout = media::lay_out(media::picture_size(picture.bytes(), "the picture"), settings);
  if (layout.grid.area() <= max_patches) return layout;
  fail(ErrorKind::invalid_argument, "the model's settings make {} patches of the picture, more than the limit of {}",
       layout.grid.area(), max_patches);
}

class Towers final : public MediaEncoder {
 public:
  Towers(models::Checkpoint files, models::TextModel text, std::map<MediaKind, TowerSetup> setups,
         const backends::Options& options, std::shared_ptr<Executor> executor)
      : files_(std::move(files)),
        text_(std::move(text)),
        setups_(std::move(setups)),
        options_(options),
        executor_(std::move(executor)) {
    // A tower's time goes into arithmetic and not into reading weights, so four bits would only cost accuracy.
    if (options_.quantize) options_.quantize = formats::TensorType::q8_0;
    base::Hash64 hash;
    hash.update(models::tower_settings_text(files_));
    const base::InputFile* last = nullptr;
    for (const formats::Tensor& tensor : files_.tensors().all()) {
      if (std::exchange(last, tensor.file.get()) == tensor.file.get()) continue;
      std::error_code ignored;
      const auto changed =
          static_cast<std::int64_t>(fs::last_write_time(last->path(), ignored).time_since_epoch().count());
      hash.update(fmt::format("{} {};", last->size(), changed));
    }
    revision_ = fmt::format("{} {:016x}", options_.arithmetic(arithmetic_version), hash.digest());
  }

  bool takes(MediaKind kind) const override { return setups_.contains(kind); }
  std::string marker(MediaKind kind) const override { return setup(kind).marker; }
  std::size_t row_width(MediaKind kind) const override { return setup(kind).parts * text_.width; }
  std::string revision() const override { return revision_; }

  MediaLayout layout(const Media& file) const override {
    const TowerSetup& own = setup(file.kind());
    MediaLayout result = {.placeholder = own.placeholder, .attention = own.attention};
    if (const auto* mel = std::get_if<media::MelSettings>(&own.input)) {
      const media::SoundLength sound = media::sound_length(file.bytes(), "the sound");
      const std::size_t frames = media::count_frames(sound.samples, sound.rate, *mel);
      result.text = own.write(repeated(own.placeholder, base::divide_up(frames, own.merge)), {});
      return result;
    }
    const media::PictureLayout picture = lay_out(file, std::get<media::PictureSettings>(own.input));
    const media::Size tokens = {picture.grid.width / own.merge, picture.grid.height / own.merge};
    result.text = own.write(repeated(own.placeholder, tokens.area()), picture);
    for (std::size_t i = 0; own.has_positions && i < tokens.area(); ++i) {
      result.positions.push_back(
          {0, static_cast<std::uint32_t>(i / tokens.width), static_cast<std::uint32_t>(i % tokens.width)});
    }
    return result;
  }

  NextRows encode(const Media& file) override {
    const auto start = [&](const auto& settings) { return this->encode(file, settings); };
    return std::visit(start, setup(file.kind()).input);
  }

 private:
  const TowerSetup& setup(MediaKind kind) const {
    if (!takes(kind)) fail(ErrorKind::unsupported, "the model has no tower for this kind of media");
    return setups_.at(kind);
  }

  const cpu::RunTower& tower(MediaKind kind) {
    cpu::RunTower& run = loaded_[kind];
    if (!run) run = cpu::load_tower(models::read_tower(files_, kind, text_), options_, *executor_);
    return run;
  }

  NextRows encode(const Media& file, const media::PictureSettings& settings) {
    const media::Size grid = lay_out(file, settings).grid;
    std::vector<media::Picture> views = media::make_views(media::decode_picture(file.bytes(), "the picture"), settings);
    return [&run = tower(MediaKind::image), &settings, grid, views = std::move(views),
            next = std::size_t{0}]() mutable {
      return run({grid.height, grid.width, settings.patch_values(), media::make_patches(views.at(next++), settings)});
    };
  }

  NextRows encode(const Media& file, const media::MelSettings& settings) {
    std::vector<float> features = media::mel_features(media::decode_sound(file.bytes(), "the sound"), settings);
    const cpu::Grid grid = {features.size() / settings.bins, settings.bins, 1, std::move(features)};
    return [&run = tower(MediaKind::audio), grid] { return run(grid); };
  }

  const models::Checkpoint files_;
  const models::TextModel text_;
  const std::map<MediaKind, TowerSetup> setups_;
  backends::Options options_;
  const std::shared_ptr<Executor> executor_;  ///< Before the towers, which use its threads.
  std::map<MediaKind, cpu::RunTower> loaded_;
  std::string revision_;
};

/// The folder itself, or the mmproj file beside a GGUF. Nothing for a model that cannot have towers.
std::optional<models::Checkpoint> find_towers(const ModelSource& source, const models::TextModel& text) {
  const models::Checkpoint& own = source.checkpoint;
  if (own.gguf() == nullptr) {
    const bool has_any = std::ranges::any_of(kinds, [&](MediaKind kind) { return models::has_tower(own, kind); });
    return has_any ? std::optional(own) : std::nullopt;
  }
  if (!models::may_have_tower(text)) return {};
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
void check_tokens(TowerSetup& setup, const ModelSource& source, const Tokenizer* tokenizer) {
  if (tokenizer == nullptr) fail(ErrorKind::unsupported, "it has no tokenizer");
  const auto is_token = [&](const std::string& text) {
    const std::vector<Token> ids = tokenizer->encode(text, {.at_start = false});
    return ids.size() == 1 && static_cast<std::size_t>(ids[0]) < source.reading.description.embedding.rows;
  };
  if (!is_token(setup.placeholder) && !setup.spare_placeholder.empty()) setup.placeholder = setup.spare_placeholder;
  for (const std::string& text : {setup.marker.substr(0, setup.marker.find('>') + 1), setup.placeholder}) {
    if (!is_token(text)) fail(ErrorKind::unsupported, "its vocabulary lacks {}, which the tower needs", text);
  }
}

}  // namespace

void add_towers(const ModelSource& source, const fs::path& mmproj, const backends::Options& options,
                ModelParts& parts) {
  const models::Description& model = source.reading.description;
  const models::TextModel text = {source.reading.plan.architecture, model.embedding.columns,
                                  model.layer_embedding.has_value()};
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      if (!mmproj.empty()) throw;
      parts.why_no_media = error.what();
    }
  };
  std::optional<models::Checkpoint> files;
  attempt([&] { files = mmproj.empty() ? find_towers(source, text) : models::Checkpoint(mmproj); });
  if (!files) return;

  std::map<MediaKind, TowerSetup> setups;
  for (const MediaKind kind : kinds) {
    attempt([&] {
      if (!models::has_tower(*files, kind)) return;
      if (!parts.executor->info().takes_media) fail(ErrorKind::unsupported, "towers run only on the CPU");
      TowerSetup setup = models::set_up_tower(*files, kind, text);
      check_tokens(setup, source, parts.tokenizer.get());
      setups.emplace(kind, std::move(setup));
    });
  }
  if (setups.empty() && parts.why_no_media.empty()) {
    attempt([&] { fail(ErrorKind::bad_file, "{} is no mmproj file: it has no tower", files->path().string()); });
  }
  if (setups.empty()) return;
  attempt([&] { parts.media_encoder = std::make_shared<Towers>(*files, text, setups, options, parts.executor); });
}

}  // namespace dunnock::loading
