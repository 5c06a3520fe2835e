#pragma once

#include <cstddef>
#include <string>

#include "models/towers/tower_reader.h"

// SigLIP, on which SmolVLM and Gemma 3 each put a projector.
namespace dunnock::models {

inline const Name epsilon_name = {"layer_norm_eps", "attention.layer_norm_epsilon"};

/// The patches along a side of a view.
std::size_t grid_side(TowerReader& reader);

/// `TowerSetup::merge`, which an mmproj file may state.
std::size_t read_merge(TowerReader& reader, std::size_t in_folder);

/// The stem and the layers, whose tensors lie after `at` in a folder, and a projector with only the last norm.
Tower read_siglip(TowerReader& reader, const std::string& at);

}  // namespace dunnock::models
