#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <variant>

#include "dunnock/executor.h"
#include "dunnock/media.h"
#include "media/mel.h"
#include "media/patches.h"
#include "models/checkpoint.h"
#include "models/tower.h"

namespace dunnock::models {

class TowerReader;

/// What a tower takes, and how that is written in a prompt. All of it follows from the settings alone.
struct TowerSetup {
  std::variant<media::PictureSettings, media::MelSettings> input = {};
  std::string marker = {};  ///< What the chat template writes.
  std::string placeholder = {};
  /// The text in the marker's place, given the placeholders of one view. A sound has one view.
  std::function<std::string(const std::string& view, const media::PictureLayout& layout)> write = {};
  std::size_t merge = 1;  ///< A placeholder stands for a square of so many patches on a side, or for so many frames.
  std::size_t parts = 1;  ///< How many times the text model's width a row has.
  MediaAttention attention = MediaAttention::causal;
  bool has_positions = false;          ///< The text model's RoPE follows a placeholder's line and column.
  std::string spare_placeholder = {};  ///< For a vocabulary that lacks the usual one.
  Tower (*read)(TowerReader&) = nullptr;
};

/// What a tower must know of the model that it serves.
struct TextModel {
  std::string architecture = {};  ///< As a GGUF names it.
  std::size_t width = 0;
  bool has_layer_embedding = false;
};

/// Whether any supported tower goes with models of this architecture.
bool may_have_tower(const TextModel& text);

/// Whether a folder or an mmproj file has a tower of this kind, supported or not.
bool has_tower(const Checkpoint& files, MediaKind kind);

/// All of a folder's settings that its towers depend on. Empty for an mmproj file.
std::string tower_settings_text(const Checkpoint& files);

/// Reads no tensor. Throws if the tower is not supported, or was made for another model.
TowerSetup set_up_tower(const Checkpoint& files, MediaKind kind, const TextModel& text);

/// Checks every tensor's shape against the settings.
Tower read_tower(const Checkpoint& files, MediaKind kind, const TextModel& text);

}  // namespace dunnock::models
