#include "ops/primitives/bit_cast.h"

#include <cstring>

#include "ops/fail.h"

namespace cameo {

Types BitCast::infer(const Types& in, Symbols&) const {
  expect(is_plain(in[0].dtype) && is_plain(to) && size_of(in[0].dtype) == size_of(to), "cannot read {} as {}",
         name_of(in[0].dtype), name_of(to));
  return {{to, in[0].shape}};
}

void BitCast::evaluate(const Call& call) const {
  const View& out = call.out[0];
  std::memcpy(out.data, call.in[0].data, out.size() * size_of(to));
  if (bits >= 8 && to != DType::kBool) return;
  // A narrow value fills out its byte with its sign or with zeros, and a bool is 0 or 1.
  const int sign = is_integer(to) && is_signed(to) ? 1 << (bits - 1) : 0;
  for (uint8_t& byte : std::span(out.as<uint8_t>(), out.size())) {
    byte = to == DType::kBool ? byte != 0 : ((byte & ((1 << bits) - 1)) ^ sign) - sign;
  }
}

}  // namespace cameo
