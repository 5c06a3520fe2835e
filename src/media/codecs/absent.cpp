// Stands in for the codecs in a build without them.

#include "base/fail.h"
#include "media/codecs/codecs.h"

namespace dunnock::media {
namespace {

[[noreturn]] void refuse_without_codecs(const Source& source) {
  fail(ErrorKind::unsupported, "cannot decode {}: this dunnock was built with -DDUNNOCK_CODECS=OFF", source.name);
}

}  // namespace

PictureFile read_jpeg(const Source& source, Read /*read*/) { refuse_without_codecs(source); }
PictureFile read_png(const Source& source, Read /*read*/) { refuse_without_codecs(source); }
PictureFile read_webp(const Source& source, Read /*read*/) { refuse_without_codecs(source); }
SoundFile read_wav(const Source& source, Read /*read*/) { refuse_without_codecs(source); }
SoundFile read_flac(const Source& source, Read /*read*/) { refuse_without_codecs(source); }
SoundFile read_ogg(const Source& source, Read /*read*/) { refuse_without_codecs(source); }
SoundFile read_mp3(const Source& source, Read /*read*/) { refuse_without_codecs(source); }

}  // namespace dunnock::media
