#include <map>
#include <memory>
#include <utility>

#include "backends/cpu/tower.h"
#include "base/checksum.h"
#include "base/fail.h"
#include "base/memory.h"
#include "base/os/input_file.h"
#include "loading/towers.h"
#include "media/files.h"

namespace dunnock::loading {
namespace {

using models::TowerSetup;
// Change this with any change to the bits of a tower's rows: saved sessions then compute their KV again.
constexpr std::string_view arithmetic_version = "towers-1";
constexpr std::size_t max_patches = 65'536;  // In one view. It is what Qwen's processor gives at most.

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

class TowerEncoder final : public MediaEncoder {
 public:
  TowerEncoder(const Towers& towers, backends::Options options, std::shared_ptr<Executor> executor)
      : files_(towers.files.value()),
        text_(towers.text),
        setups_(towers.setups),
        options_(std::move(options)),
        executor_(std::move(executor)) {
    // A tower's time goes into arithmetic and not into reading weights, so four bits would only cost accuracy.
    if (options_.quantize) options_.quantize = formats::TensorType::q8_0;
    options_.recipe = {};
    options_.quantize_kv = false;
    base::Hash64 hash;
    hash.update(models::tower_settings_text(files_));
    const base::InputFile* last = nullptr;
    for (const formats::Tensor& tensor : files_.tensors().all()) {
      if (std::exchange(last, tensor.file.get()) == tensor.file.get()) continue;
      hash.update(fmt::format("{} {};", last->size(), last->stamp()));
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

  std::vector<float> run(MediaKind kind, cpu::Grid input) {
    cpu::RunTower& tower = loaded_[kind];
    if (!tower) tower = cpu::load_tower(models::read_tower(files_, kind, text_), options_, *executor_);
    try {
      return tower(std::move(input));
    } catch (const Error& error) {
      fail(error.kind(), "in the tower for {}, {}", kind == MediaKind::image ? "pictures" : "sound", error.what());
    }
  }

  NextRows encode(const Media& file, const media::PictureSettings& settings) {
    const media::Size grid = lay_out(file, settings).grid;
    std::vector<media::Picture> views = media::make_views(media::decode_picture(file.bytes(), "the picture"), settings);
    return [this, &settings, grid, views = std::move(views), next = std::size_t{0}]() mutable {
      return run(MediaKind::image,
                 {grid.height, grid.width, settings.patch_values(), media::make_patches(views.at(next++), settings)});
    };
  }

  NextRows encode(const Media& file, const media::MelSettings& settings) {
    std::vector<float> features = media::mel_features(media::decode_sound(file.bytes(), "the sound"), settings);
    const cpu::Grid grid = {features.size() / settings.bins, settings.bins, 1, std::move(features)};
    return [this, grid] { return run(MediaKind::audio, grid); };
  }

  const models::Checkpoint files_;
  const models::TextModel text_;
  const std::map<MediaKind, TowerSetup> setups_;
  backends::Options options_;
  const std::shared_ptr<Executor> executor_;  ///< Before the towers, which use its threads.
  std::map<MediaKind, cpu::RunTower> loaded_;
  std::string revision_;
};

}  // namespace

std::shared_ptr<MediaEncoder> make_encoder(const Towers& towers, const backends::Options& options,
                                           std::shared_ptr<Executor> executor) {
  return std::make_shared<TowerEncoder>(towers, options, std::move(executor));
}

}  // namespace dunnock::loading
