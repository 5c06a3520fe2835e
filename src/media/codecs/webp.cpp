#include <webp/demux.h>

#include <memory>

#include "media/codecs/codecs.h"
#include "media/files.h"

namespace dunnock::media {

PictureFile read_webp(const Source& source, Read read) {
  const WebPData data = {source.data(), source.bytes.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSING_HEADER;
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemuxPartial(&data, &state),
                                                                        WebPDemuxDelete);
  if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER) source.fail_cut();
  if (!chunks || state != WEBP_DEMUX_DONE) source.fail_damaged("its chunks make no sense");
  const Size size = {WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH),
                     WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT)};
  check_picture(size, source.name);
  PictureFile file = {.stored = {size, {}}};
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    const WebPData chunk = exif.chunk;
    WebPDemuxReleaseChunkIterator(&exif);
    file.orientation = exif_orientation({reinterpret_cast<const char*>(chunk.bytes), chunk.size});
  }
  if (read == Read::header) return file;

  // This reads a still picture too, as an animation of one frame.
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) {
    source.fail_damaged("its pixels cannot be decoded");
  }
  file.stored = to_rgb({rgba, size.area() * 4}, size, 4);
  return file;
}

}  // namespace dunnock::media
