#include "tasks/pictures/orientation.h"

#include <libexif/exif-data.h>
#include <re2/re2.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "ops/resources/stop.h"

namespace cameo {
namespace {

std::optional<int> orientation_in_exif(std::string bytes) {
  // libexif wants the header that EXIF data has in JPEG, and that the other formats mostly leave out.
  constexpr std::string_view kHeading("Exif\0\0", 6);
  if (!bytes.starts_with(kHeading)) bytes.insert(0, kHeading);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->size < sizeof(ExifShort)) return std::nullopt;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

// Cameras store pixels as the sensor had them, with a number from 1 to 8 that says how it was held.
int orientation_of(const ImageFile& image) {
  if (const std::optional<int> orientation = orientation_in_exif(image.exif)) return *orientation;
  int orientation = 1;
  RE2::PartialMatch(image.xmp, R"(tiff:Orientation(?:="|>)(\d))", &orientation);
  return orientation;
}

}  // namespace

Tensor upright(const ImageFile& image) {
  const Tensor& stored = image.pixels;
  const int orientation = orientation_of(image);
  if (orientation < 2 || orientation > 8) return stored;

  const int64_t rows = stored.shape()[0], columns = stored.shape()[1], channels = stored.shape()[2];
  const int64_t pixel_bytes = channels * size_of(stored.dtype());
  const bool transposes = orientation >= 5;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Tensor picture(stored.dtype(), {transposes ? columns : rows, transposes ? rows : columns, channels});
  for (int64_t row = 0; row < rows; ++row) {
    checkpoint(10 * columns);
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t r = flips_rows ? rows - 1 - row : row, c = flips_columns ? columns - 1 - column : column;
      std::copy_n(stored.data() + (row * columns + column) * pixel_bytes, pixel_bytes,
                  picture.data() + (transposes ? c * rows + r : r * columns + c) * pixel_bytes);
    }
  }
  return picture;
}

}  // namespace cameo
