#pragma once

#include "engine/codecs/image_file.h"

namespace cameo {

// Returns the pixels, turned and mirrored as the file's metadata asks.
Tensor upright(const ImageFile& image);

}  // namespace cameo
