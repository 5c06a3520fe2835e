#pragma once

#include <cstddef>
#include <string_view>

namespace dunnock::media {

/// The samples in a channel of a FLAC file, from the headers of its frames. One that was written to a pipe states no
/// length, and a few kilobytes of it may take seconds to decode.
std::size_t count_flac_samples(std::string_view bytes);

}  // namespace dunnock::media
