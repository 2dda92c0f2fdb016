#pragma once

#include "ops/primitives/contraction.h"

namespace cameo::cpu {

// Describes how a window slides along one axis of one request's image.
struct WindowAxis {
  int64_t size = 1;
  int64_t positions = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t start(int64_t position) const { return position * stride - pad_before; }

  // Returns the taps [first, last) of the window at this position that fall on the image.
  std::pair<int64_t, int64_t> taps(int64_t position) const {
    const int64_t at = start(position);
    const int64_t first = at >= 0 ? 0 : (dilation - 1 - at) / dilation;
    return {first, at + (kernel - 1) * dilation < size ? kernel : (size - at + dilation - 1) / dilation};
  }
};

// Describes the operands of a convolution or pooling as a batch of images. One spatial axis counts as an image of one
// row.
struct Images {
  Images(const Window& window, const Call& call);

  int64_t count;
  WindowAxis y;
  WindowAxis x;
};

}  // namespace cameo::cpu
