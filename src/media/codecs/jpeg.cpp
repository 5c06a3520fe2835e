#include <array>
#include <csetjmp>
#include <cstdio>
#include <functional>
#include <vector>

// These need <cstdio> first, and jerror.h the other.
#include <jpeglib.h>
//
#include <jerror.h>

#include "base/fail.h"
#include "media/codecs/codecs.h"
#include "media/files.h"

namespace dunnock::media {
namespace {

// Each scan of a progressive file is a pass over the whole picture, and may take only a few bytes. Ten is usual.
constexpr int max_scans = 100;

class JpegDecoder {
 public:
  explicit JpegDecoder(const Source& source) : source_(source) {
    state.err = jpeg_std_error(&errors_);
    state.client_data = this;
    errors_.error_exit = leave;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
    call([&] { jpeg_create_decompress(&state); });
    state.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state); }

  /// libjpeg leaves `calls` by a long jump, so they must make nothing that has a destructor.
  void call(const std::function<void()>& calls) {
    if (setjmp(way_out_) != 0) report();  // NOLINT(modernize-avoid-setjmp-longjmp): libjpeg's way to fail
    calls();
  }

  jpeg_decompress_struct state = {};

 private:
  static JpegDecoder& of(j_common_ptr common) { return *static_cast<JpegDecoder*>(common->client_data); }

  [[noreturn]] static void leave(j_common_ptr common) {
    std::longjmp(of(common).way_out_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  /// After these warnings libjpeg would make pixels up. Cameras cause the others, which do no harm.
  static void on_message(j_common_ptr common, int /*level*/) {
    for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
      if (common->err->msg_code == code) leave(common);
    }
  }

  static void on_progress(j_common_ptr common) {
    if (of(common).state.input_scan_number > max_scans) leave(common);
  }

  [[noreturn]] void report() {
    if (state.input_scan_number > max_scans) {
      fail(ErrorKind::invalid_argument, "{} is a JPEG with more than the limit of {} scans", source_.name, max_scans);
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) source_.fail_cut();
    std::array<char, JMSG_LENGTH_MAX> message = {};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&state), message.data());
    source_.fail_damaged(message.data());
  }

  Source source_;
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf way_out_ = {};
};

int find_orientation(const jpeg_decompress_struct& state) {
  for (const auto* marker = state.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif")) return exif_orientation(data);
  }
  return 1;
}

/// Files hold the inks inverted, as Adobe's programs write them.
void cmyk_to_rgb(std::vector<std::uint8_t>& pixels) {
  const std::size_t count = pixels.size() / 4;
  for (std::size_t i = 0; i < count; ++i) {
    const int white = pixels[i * 4 + 3];
    for (std::size_t channel = 0; channel < 3; ++channel) {
      pixels[i * 3 + channel] = static_cast<std::uint8_t>((pixels[i * 4 + channel] * white + 127) / 255);
    }
  }
  pixels.resize(count * 3);
}

}  // namespace

PictureFile read_jpeg(const Source& source, Read read) {
  JpegDecoder decoder(source);
  jpeg_decompress_struct& state = decoder.state;
  decoder.call([&] {
    jpeg_mem_src(&state, source.data(), source.bytes.size());
    jpeg_save_markers(&state, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&state, TRUE);
  });
  PictureFile file = {.stored = {{state.image_width, state.image_height}, {}}, .orientation = find_orientation(state)};
  check_picture(file.stored.size, source.name);
  const std::string_view scans = source.bytes.substr(source.bytes.size() - state.src->bytes_in_buffer);
  if (scans.rfind("\xFF\xD9") == std::string_view::npos) source.fail_cut();
  if (read == Read::header) return file;

  const bool inks = state.out_color_space == JCS_CMYK;
  if (!inks) state.out_color_space = JCS_RGB;
  state.dct_method = JDCT_ISLOW;  // In integers, which give the same pixels on every processor.
  const std::size_t stride = file.stored.size.width * (inks ? 4 : 3);
  std::vector<std::uint8_t>& pixels = file.stored.rgb;
  pixels.resize(stride * file.stored.size.height);
  decoder.call([&] {
    jpeg_start_decompress(&state);
    while (state.output_scanline < state.output_height) {
      JSAMPROW row = &pixels[state.output_scanline * stride];
      jpeg_read_scanlines(&state, &row, 1);
    }
  });
  if (inks) cmyk_to_rgb(pixels);
  return file;
}

}  // namespace dunnock::media
