#include "ops/media/image.h"

#include "ops/fail.h"

namespace cameo {

Types DecodeImage::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kUint8 && in[0].rank() == 1, "expected the bytes of a file, not {}", to_string(in[0]));
  return {{DType::kUint8, {symbols.late(), symbols.late(), 3}}};
}

Tensors DecodeImage::produce(const Tensors& in) const {
  return {decode({reinterpret_cast<const char*>(in[0].data()), in[0].byte_size()})};
}

}  // namespace cameo
