#include "ops/tensors/convert.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "cameo/error.h"

namespace cameo {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Describes a signed float format of 16 bits or fewer by its fields.
struct SmallFloat {
  enum Specials : uint8_t {
    kIeee,         // The top exponent holds the infinities and NaNs.
    kNanOnTop,     // The code whose bits are all ones is NaN.
    kNanForMinus,  // The code that would be -0 is NaN.
    kNone,
  };
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  uint32_t sign_bit() const { return 1u << (exponent_bits + mantissa_bits); }
  uint32_t infinity() const { return sign_bit() - (1u << mantissa_bits); }
  uint32_t largest() const { return specials == kIeee ? infinity() - 1 : sign_bit() - (specials == kNanOnTop ? 2 : 1); }
  uint32_t nan(uint32_t sign) const {
    if (specials == kIeee) return sign | infinity() | 1u << (mantissa_bits - 1);
    if (specials == kNone) return sign ^ sign_bit();  // This is a zero, as in ONNX's reference.
    return specials == kNanOnTop ? sign | (sign_bit() - 1) : sign_bit();
  }

  double decode(uint32_t bits) const {
    const uint32_t magnitude = bits & (sign_bit() - 1);
    const double sign = bits & sign_bit() ? -1 : 1;
    if (specials == kNanForMinus && bits == sign_bit()) return kNaN;
    if (specials == kIeee && magnitude == infinity()) return sign * HUGE_VAL;
    if (magnitude > largest()) return std::copysign(kNaN, sign);
    const int exponent = std::max<int>(magnitude >> mantissa_bits, 1);
    return sign * std::ldexp(magnitude - ((exponent - 1) << mantissa_bits), exponent - bias - mantissa_bits);
  }

  uint32_t encode(double value, bool saturate) const {
    const uint32_t sign = std::signbit(value) ? sign_bit() : 0;
    if (std::isnan(value)) return nan(sign);
    // Codes count units in the last place, so a mantissa that rounds up carries into the exponent by itself.
    const double size = std::min(std::abs(value), 0x1p200);
    const int exponent = std::max(std::ilogb(std::max(size, 0x1p-200)), 1 - bias);
    const uint32_t magnitude = ((exponent + bias - 1) << mantissa_bits) +
                               static_cast<uint32_t>(std::nearbyint(std::ldexp(size, mantissa_bits - exponent)));
    if (magnitude == 0 && specials == kNanForMinus) return 0;
    if (magnitude <= largest()) return sign | magnitude;
    if (saturate || specials == kNone) return sign | largest();
    return specials == kIeee ? sign | infinity() : nan(sign);
  }
};

SmallFloat format_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return {5, 10, 15, SmallFloat::kIeee};
    case DType::kBfloat16: return {8, 7, 127, SmallFloat::kIeee};
    case DType::kFloat8E4M3Fn: return {4, 3, 7, SmallFloat::kNanOnTop};
    case DType::kFloat8E4M3Fnuz: return {4, 3, 8, SmallFloat::kNanForMinus};
    case DType::kFloat8E5M2: return {5, 2, 15, SmallFloat::kIeee};
    case DType::kFloat8E5M2Fnuz: return {5, 2, 16, SmallFloat::kNanForMinus};
    case DType::kFloat6E2M3: return {2, 3, 1, SmallFloat::kNone};
    case DType::kFloat6E3M2: return {3, 2, 3, SmallFloat::kNone};
    case DType::kFloat4E2M1: return {2, 1, 1, SmallFloat::kNone};
    default: throw Error(ErrorCode::kInvalidModel, fmt::format("cannot convert a {}", name_of(dtype)));
  }
}

double from_e8m0(uint8_t bits) { return bits == 0xff ? kNaN : std::ldexp(1.0, bits - 127); }

uint8_t to_e8m0(double value, CastRules rules) {
  if (std::isnan(value)) return 0xff;
  int exponent = 0;
  // It lies in [0.5, 1).
  const double fraction = std::frexp(std::clamp(std::abs(value), 0x1p-200, 0x1p200), &exponent);
  const bool up = rules.round == CastRules::Round::kUp ? fraction > 0.5
                                                       : rules.round == CastRules::Round::kNearest && fraction >= 0.75;
  const int code = exponent - 1 + up + 127;
  return rules.saturate || (code >= 0 && code < 0xff) ? std::clamp(code, 0, 0xfe) : 0xff;
}

// Whole models come in the 16-bit floats, so their conversions have no branches, and the compiler vectorises them.
float from_float16(uint16_t half) {
  const uint32_t shifted = (half & 0x7fffu) << 13;
  const uint32_t rebiased = std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112f);
  const uint32_t special = shifted >= 0x0f800000 ? 0x7f800000 : 0;
  return std::bit_cast<float>(rebiased | special | (half & 0x8000u) << 16);
}

uint16_t to_float16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = bits & 0x7fffffff;
  const uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // The last place of 0.5 is float16's smallest step, so the addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5f) - std::bit_cast<uint32_t>(0.5f);
  const uint32_t finite = size < (113u << 23) ? subnormal : std::min(normal, 0x7c00u);
  return (size > 0x7f800000 ? 0x7e00 : finite) | (bits >> 16 & 0x8000);
}

float from_bfloat16(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

uint16_t to_bfloat16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  return (std::isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <typename To, typename From>
To number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
    if (std::abs(value) < 0x1p63) return static_cast<To>(static_cast<int64_t>(value));
    if (std::isnan(value)) return 0;
    if (value < 0) return static_cast<To>(std::numeric_limits<int64_t>::min());
    return static_cast<To>(value < static_cast<double>(std::numeric_limits<Wide>::max())
                               ? static_cast<Wide>(value)
                               : std::numeric_limits<Wide>::max());
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

template <typename From, typename To, typename Function>
void each(const void* source, void* target, int64_t count, Function function) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<To*>(target)[i] = number<To>(function(static_cast<const From*>(source)[i]));
  }
}

template <typename From, typename To>
void each(const void* source, void* target, int64_t count) {
  each<From, To>(source, target, count, [](From value) { return value; });
}

// Every conversion goes through a carrier type (float, double or int64), so the number of loops grows with the number
// of types and not with its square.
template <typename Carrier>
void widen(DType from, const void* in, void* out, int64_t n) {
  switch (from) {
    case DType::kFloat32: return each<float, Carrier>(in, out, n);
    case DType::kFloat64: return each<double, Carrier>(in, out, n);
    case DType::kInt2:
    case DType::kInt4:
    case DType::kInt8: return each<int8_t, Carrier>(in, out, n);
    case DType::kBool:
    case DType::kUint2:
    case DType::kUint4:
    case DType::kUint8: return each<uint8_t, Carrier>(in, out, n);
    case DType::kInt16: return each<int16_t, Carrier>(in, out, n);
    case DType::kUint16: return each<uint16_t, Carrier>(in, out, n);
    case DType::kInt32: return each<int32_t, Carrier>(in, out, n);
    case DType::kUint32: return each<uint32_t, Carrier>(in, out, n);
    case DType::kInt64: return each<int64_t, Carrier>(in, out, n);
    case DType::kUint64: return each<uint64_t, Carrier>(in, out, n);
    case DType::kFloat16: return each<uint16_t, Carrier>(in, out, n, [](uint16_t x) { return from_float16(x); });
    case DType::kBfloat16: return each<uint16_t, Carrier>(in, out, n, [](uint16_t x) { return from_bfloat16(x); });
    case DType::kFloat8E8M0: return each<uint8_t, Carrier>(in, out, n, from_e8m0);
    default: return each<uint8_t, Carrier>(in, out, n, [f = format_of(from)](uint8_t x) { return f.decode(x); });
  }
}

template <typename Carrier>
void narrow(const void* in, DType to, void* out, int64_t n, CastRules rules) {
  const int spare = to == DType::kInt2 || to == DType::kUint2 ? 6 : 4;  // This many bits of a byte are unused.
  switch (to) {
    case DType::kFloat32: return each<Carrier, float>(in, out, n);
    case DType::kFloat64: return each<Carrier, double>(in, out, n);
    case DType::kBool: return each<Carrier, bool>(in, out, n);
    case DType::kInt2:
    case DType::kInt4:
      return each<Carrier, int8_t>(in, out, n, [=](Carrier x) { return int8_t(number<uint8_t>(x) << spare) >> spare; });
    case DType::kUint2:
    case DType::kUint4:
      return each<Carrier, uint8_t>(in, out, n, [=](Carrier x) { return number<uint8_t>(x) & 0xff >> spare; });
    case DType::kInt8:
    case DType::kUint8: return each<Carrier, uint8_t>(in, out, n);
    case DType::kInt16:
    case DType::kUint16: return each<Carrier, uint16_t>(in, out, n);
    case DType::kInt32:
    case DType::kUint32: return each<Carrier, uint32_t>(in, out, n);
    case DType::kInt64: return each<Carrier, int64_t>(in, out, n);
    case DType::kUint64: return each<Carrier, uint64_t>(in, out, n);
    case DType::kFloat16:
    case DType::kBfloat16:
      if constexpr (!std::is_same_v<Carrier, float>) {  // Going through float would round twice.
        return each<Carrier, uint16_t>(in, out, n, [f = format_of(to)](Carrier x) { return f.encode(x, false); });
      } else if (to == DType::kFloat16) {
        return each<float, uint16_t>(in, out, n, [](float x) { return to_float16(x); });
      } else {
        return each<float, uint16_t>(in, out, n, [](float x) { return to_bfloat16(x); });
      }
    case DType::kFloat8E8M0: return each<Carrier, uint8_t>(in, out, n, [=](Carrier x) { return to_e8m0(x, rules); });
    default:
      return each<Carrier, uint8_t>(in, out, n,
                                    [=, f = format_of(to)](Carrier x) { return f.encode(x, rules.saturate); });
  }
}

template <typename Carrier>
void convert_through(DType from, const void* source, DType to, void* target, int64_t count, CastRules rules) {
  if (from == dtype_of<Carrier>()) return narrow<Carrier>(source, to, target, count, rules);
  if (to == dtype_of<Carrier>()) return widen<Carrier>(from, source, target, count);
  constexpr int64_t kBlock = 512;
  Carrier block[kBlock];
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t n = std::min(kBlock, count - done);
    widen<Carrier>(from, static_cast<const std::byte*>(source) + done * size_of(from), block, n);
    narrow<Carrier>(block, to, static_cast<std::byte*>(target) + done * size_of(to), n, rules);
  }
}

template <typename T>
std::string print(DType from, const void* element) {
  T value;
  convert(from, element, dtype_of<T>(), &value, 1);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  return fmt::format("{}", value);
}

std::string to_text(DType from, const void* element) {
  if (from == DType::kFloat64) return print<double>(from, element);
  if (is_float(from)) return print<float>(from, element);
  return from == DType::kUint64 ? print<uint64_t>(from, element) : print<int64_t>(from, element);
}

template <typename T>
bool parse(std::string_view text, DType to, void* element, CastRules rules) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return false;
  convert(dtype_of<T>(), &value, to, element, 1, rules);
  return true;
}

void from_text(std::string_view text, DType to, void* element, CastRules rules) {
  const std::string_view digits = text.starts_with('+') ? text.substr(1) : text;
  if (is_integer(to) && (parse<int64_t>(digits, to, element, rules) || parse<uint64_t>(digits, to, element, rules))) {
    return;
  }
  if (!parse<double>(digits, to, element, rules)) {
    throw Error(ErrorCode::kInvalidInput, fmt::format("cannot read '{:.80}' as a {}", text, name_of(to)));
  }
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, int64_t count, CastRules rules) {
  if (is_container(from) || is_container(to)) {
    throw Error(ErrorCode::kInvalidModel, fmt::format("cannot convert {} to {}", name_of(from), name_of(to)));
  }
  if (count == 0) return;
  if (from == DType::kString || to == DType::kString) {
    for (int64_t i = 0; i < count; ++i) {
      const void* in = static_cast<const std::byte*>(source) + i * size_of(from);
      void* out = static_cast<std::byte*>(target) + i * size_of(to);
      if (to != DType::kString) {
        from_text(*static_cast<const std::string*>(in), to, out, rules);
      } else {
        *static_cast<std::string*>(out) = from == to ? *static_cast<const std::string*>(in) : to_text(from, in);
      }
    }
  } else if (from == to) {
    std::memmove(target, source, count * size_of(from));
  } else if (from == DType::kFloat64 || to == DType::kFloat64) {
    convert_through<double>(from, source, to, target, count, rules);
  } else if (is_float(from) || to == DType::kFloat32 || (from == DType::kUint64 && is_float(to))) {
    convert_through<float>(from, source, to, target, count, rules);
  } else {
    convert_through<int64_t>(from, source, to, target, count, rules);
  }
}

int bits_of(DType dtype) {
  switch (dtype) {
    case DType::kInt2:
    case DType::kUint2: return 2;
    case DType::kInt4:
    case DType::kUint4:
    case DType::kFloat4E2M1: return 4;
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2: return 6;
    default: return 8 * static_cast<int>(size_of(dtype));
  }
}

}  // namespace cameo
