#include "ops/special/image.h"

#include <algorithm>

#include "ops/fail.h"
#include "ops/special/image_file.h"

namespace cameo {

Types DecodeImage::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kUint8 && in[0].rank() == 1, "expected the bytes of a file, not {}", to_string(in[0]));
  return {{DType::kUint8, {symbols.late(), symbols.late(), 3}}};
}

Tensors DecodeImage::produce(const Tensors& in) const {
  const Tensor pixels = decode_image_file({reinterpret_cast<const char*>(in[0].data()), in[0].byte_size()}).pixels;
  if (pixels.dtype() == DType::kUint8) return {pixels};

  // ONNX's reference has Pillow turn 16-bit grey into bytes, which clips it.
  Tensor colours(DType::kUint8, {pixels.shape()[0], pixels.shape()[1], 3});
  uint8_t* next = colours.values<uint8_t>().data();
  for (const uint16_t level : pixels.values<uint16_t>()) next = std::fill_n(next, 3, std::min<int>(level, UINT8_MAX));
  return {colours};
}

}  // namespace cameo
