#pragma once

#include <filesystem>

#include "backends/shared/options.h"
#include "loading/model_source.h"

namespace dunnock::loading {

/// Gives `parts`, which has its executor and tokenizer, a `media_encoder` or a `why_no_media`. It reads only settings.
/// A fault in the towers leaves the model to take text, unless they are in an `mmproj` that the user named.
void add_towers(const ModelSource& source, const std::filesystem::path& mmproj, const backends::Options& options,
                ModelParts& parts);

}  // namespace dunnock::loading
