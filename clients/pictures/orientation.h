#pragma once

#include "engine/codecs/image_file.h"

namespace cameo {

// The pixels, turned and mirrored as the file's metadata asks.
Tensor upright(const ImageFile& image);

}  // namespace cameo
