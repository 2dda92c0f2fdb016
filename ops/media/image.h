#pragma once

#include "ops/op.h"

namespace cameo {

// Decodes the bytes of a JPEG, PNG or WebP file to uint8 [height, width, 3], in the order red, green, blue. Alpha is
// dropped.
struct DecodeImage {
  static constexpr OpInfo kInfo{"DecodeImage", OpClass::kOpaque};
  static constexpr int64_t kLongestSide = 1 << 14;

  // The op set links no image library, so the engine hands it a decoder.
  using Decoder = Tensor (*)(std::string_view file);
  Decoder decode;

  auto attributes() const { return std::tuple(); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo
