#pragma once

#include <string>
#include <string_view>

#include "media/codecs/codecs.h"

// Pixels and samples that a program hands over are kept as a PPM or WAV file, so that all media are files. These
// functions read just the form that they write, and need no codec.

namespace dunnock::media {

std::string write_ppm(const Picture& picture);
bool is_ppm(std::string_view bytes);
PictureFile read_ppm(const Source& source, Read read);

std::string write_float_wav(const Sound& sound);
bool is_float_wav(std::string_view bytes);
SoundFile read_float_wav(const Source& source, Read read);

}  // namespace dunnock::media
