#include <libexif/exif-data.h>

#include <memory>
#include <new>
#include <string>

#include "media/codecs/codecs.h"

namespace dunnock::media {

int exif_orientation(std::string_view exif) {
  // A JPEG has this mark before the data, and libexif wants it. The other formats mostly leave it out.
  constexpr std::string_view mark("Exif\0\0", 6);
  constexpr std::size_t max_bytes = 65'535;
  std::string marked(exif.starts_with(mark) ? "" : mark);
  marked += exif.substr(0, max_bytes);

  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(marked.data()),
                      static_cast<unsigned>(marked.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

}  // namespace dunnock::media
