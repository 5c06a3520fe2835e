#pragma once

#include <cstddef>
#include <span>

#include "backends/shared/kv_cache.h"
#include "dunnock/executor.h"
#include "models/description.h"

// What `Run::media` means for the tokens of a run.
namespace dunnock::backends {

/// Throws unless the blocks are in order, and those that the run has tokens of come with rows that fit the model.
void check_media(const Run& run, const models::Description& model);

/// Gives the slots of one checked run their rows and their RoPE positions.
void place_media(std::span<const MediaBlock> blocks, std::span<Slot> slots);

}  // namespace dunnock::backends
