#pragma once

#include <string>
#include <string_view>

#include "cameo/tensor.h"

namespace cameo {

struct ImageFile {
  // As Pillow decodes them, in the order in which they are stored, without alpha, gamma or a colour profile. They are
  // uint8 [height, width, 3], in red, green and blue, but uint16 [height, width, 1] for a PNG of 16-bit grey.
  Tensor pixels;

  // Either may say which way is up.
  std::string exif;
  std::string xmp;
};

// Reads JPEG, PNG or WebP. Of an animation it takes the first frame.
ImageFile decode_image_file(std::string_view file);

// The pixels alone, always as uint8 [height, width, 3]. This is the decoder that the op DecodeImage is given.
Tensor decode_rgb(std::string_view file);

}  // namespace cameo
