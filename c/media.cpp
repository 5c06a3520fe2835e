#include "handles.h"

using namespace dunnock::c;

dunnock_error* dunnock_media_from_file(const char* path, dunnock_media** media) {
  return guarded([&] {
    auto& out = output(media, "media");
    std::string name = name_in(path, "path");
    if (name == "-") name = "./-";  // A library has no business with its host's standard input.
    out = new dunnock_media{dunnock::Media::from_file(to_path(name))};
  });
}

dunnock_error* dunnock_media_from_bytes(const void* bytes, size_t size, dunnock_media** media) {
  return guarded([&] {
    auto& out = output(media, "media");
    const auto file = array_in(static_cast<const char*>(bytes), size, "bytes");
    out = new dunnock_media{dunnock::Media::from_bytes({file.begin(), file.end()})};
  });
}

dunnock_error* dunnock_media_from_pixels(const uint8_t* pixels, size_t size, size_t width, size_t height,
                                         size_t channels, dunnock_media** media) {
  return guarded([&] {
    auto& out = output(media, "media");
    out = new dunnock_media{dunnock::Media::from_pixels(array_in(pixels, size, "pixels"), width, height, channels)};
  });
}

dunnock_error* dunnock_media_from_samples(const float* samples, size_t count, size_t sample_rate, size_t channels,
                                          dunnock_media** media) {
  return guarded([&] {
    auto& out = output(media, "media");
    out = new dunnock_media{dunnock::Media::from_samples(array_in(samples, count, "samples"), sample_rate, channels)};
  });
}

void dunnock_media_free(dunnock_media* media) { delete media; }
