#include "clients/formats/picture_file.h"

// jpeglib.h does not include what it needs.
#include <cstdio>

#include <jpeglib.h>
#include <png.h>

#include <cstdlib>
#include <memory>

#include "clients/formats/bad_input.h"

namespace cameo {

// With valid pixels only a lack of memory can fail, and libjpeg then ends the command with its own message.
std::string encode_jpeg(const Tensor& pixels) {
  constexpr int kQuality = 92;
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = pixels.shape()[0];
  jpeg.image_width = pixels.shape()[1];
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kQuality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < jpeg.image_height) {
    auto* row = const_cast<uint8_t*>(&pixels.values<uint8_t>()[size_t{jpeg.next_scanline} * jpeg.image_width * 3]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

std::string encode_png(const Tensor& pixels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(pixels.shape()[1]),
                  .height = static_cast<png_uint_32>(pixels.shape()[0]),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw bad_input("cannot make a PNG: {}", image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace cameo
