#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <functional>
#include <new>
#include <utility>
#include <vector>

#include "media/codecs/codecs.h"
#include "media/files.h"

namespace dunnock::media {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(const Source& source)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        source_(source),
        rest_(source.bytes) {
    if (info == nullptr) {
      png_destroy_read_struct(&png, nullptr, nullptr);
      throw std::bad_alloc();
    }
    png_set_read_fn(png, this, on_read);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  /// libpng leaves `calls` by a long jump, so they must make nothing that has a destructor.
  void call(const std::function<void()>& calls) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): libpng's way to fail
    if (setjmp(png_jmpbuf(png)) != 0) source_.fail_damaged(message_.data());
    calls();
  }

  png_structp png;
  png_infop info;

 private:
  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep out, std::size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "a chunk runs past the end");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), count));
  }

  Source source_;
  std::string_view rest_;
  std::array<char, 200> message_ = {};
};

/// Some programs write the chunk after the pixels, where libpng would find it only by decoding those.
std::string_view find_exif_chunk(std::string_view bytes) {
  constexpr std::size_t frame_bytes = 12;  // A chunk's length, type and checksum.
  for (std::string_view rest = bytes.substr(8); rest.size() >= frame_bytes && rest.substr(4, 4) != "IEND";) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(rest.data()));
    if (rest.substr(4, 4) == "eXIf") return rest.substr(8, length);
    rest.remove_prefix(std::min(rest.size(), frame_bytes + length));
  }
  return {};
}

}  // namespace

PictureFile read_png(const Source& source, Read read) {
  if (source.bytes.rfind("IEND") == std::string_view::npos) source.fail_cut();
  PngDecoder decoder(source);
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  decoder.call([&] {
    // Texts and colour profiles are not needed, and may unpack to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours give the better message.
    png_read_info(png, info);
  });
  const Size size = {png_get_image_width(png, info), png_get_image_height(png, info)};
  check_picture(size, source.name);
  PictureFile file = {.stored = {size, {}}, .orientation = exif_orientation(find_exif_chunk(source.bytes))};
  if (read == Read::header) return file;

  decoder.call([&] {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  const std::size_t stride = png_get_rowbytes(png, info);
  std::vector<std::uint8_t> pixels(stride * size.height);
  std::vector<png_bytep> rows(size.height);
  for (std::size_t y = 0; y < size.height; ++y) rows[y] = &pixels[y * stride];
  decoder.call([&] { png_read_image(png, rows.data()); });
  const std::size_t channels = png_get_channels(png, info);
  file.stored = channels == 3 ? Picture{size, std::move(pixels)} : to_rgb(pixels, size, channels);
  return file;
}

}  // namespace dunnock::media
