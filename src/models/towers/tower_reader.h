#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "models/layer_reader.h"
#include "models/towers/setup.h"

// What the towers share.
namespace dunnock::models {

inline const Name patch_name = {"patch_size", "patch_size"};
inline const Name image_size_name = {"image_size", "image_size"};

/// As the keys of both kinds of checkpoint have it.
inline std::string_view tower_word(MediaKind kind) { return kind == MediaKind::image ? "vision" : "audio"; }

/// Reads one tower: its settings lie in a folder's `vision_config` or `audio_config`, or after `clip.vision.` or
/// `clip.audio.` in an mmproj file.
class TowerReader : public Reader {
 public:
  TowerReader(const Checkpoint& files, MediaKind kind, TextModel text);

  const TextModel& text() const { return text_; }
  /// All of `config.json`, and the processor's settings. For an mmproj file, both are empty objects.
  const base::Json& model_config() const { return model_config_; }
  const base::Json& processor() const { return processor_; }

  /// Adds to the usual `settings` the patch size and what every processor of pictures may set: the filter, the scale,
  /// the mean and the deviation.
  media::PictureSettings pictures(media::PictureSettings settings);

  /// Gemma 4's layer without a bias, which may clamp its input and its output.
  Linear clipped(const Name& name, std::size_t outputs, std::size_t inputs);
  /// The two matrices of a network without a gate, both with a bias.
  FeedForward plain_network(const Name& at, const char* up, const char* down, std::size_t width);

 private:
  TextModel text_;
  base::Json model_config_;
  base::Json processor_;
};

/// Half of the frequencies follow the axis `first` of a RopePosition, and the same again `second`.
Rope read_axial_rope(TowerReader& reader, std::size_t head_width, double usual_base, std::uint8_t first,
                     std::uint8_t second);

/// A `TowerSetup::write` that puts the placeholders between two markers.
decltype(TowerSetup::write) between(std::string open, std::string close);

TowerSetup gemma3_vision(TowerReader& reader);
TowerSetup gemma4_audio(TowerReader& reader);
TowerSetup gemma4_vision(TowerReader& reader);
TowerSetup qwen3_vision(TowerReader& reader);
TowerSetup smolvlm_vision(TowerReader& reader);

}  // namespace dunnock::models
