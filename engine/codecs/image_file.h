#pragma once

#include <string>
#include <string_view>

#include "cameo/tensor.h"

namespace cameo {

// Holds a decoded image, with the metadata that says how to orient it.
struct ImageFile {
  // The pixels are as Pillow decodes them: in the stored orientation, without alpha, gamma or a colour profile. They
  // are uint8 [height, width, 3] in red, green and blue, except that a PNG of 16-bit grey gives uint16 [height, width,
  // 1].
  Tensor pixels;

  // Either may say which way is up.
  std::string exif;
  std::string xmp;
};

// Decodes a JPEG, PNG or WebP file. For an animation, it takes the first frame.
ImageFile decode_image_file(std::string_view file);

// Returns the pixels alone, always as uint8 [height, width, 3]. This is the decoder that the op DecodeImage is given.
Tensor decode_rgb(std::string_view file);

}  // namespace cameo
