#include "ops/primitives/elementwise.h"

#include <algorithm>

#include "ops/fail.h"
#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

// Calls `visit(walk, first, count)` for runs of at most kBlock elements that cover the output.
template <typename Visit>
void for_each_block(const Call& call, Visit visit) {
  RowWalk walk(call.in, call.out[0]);
  for (int64_t row = 0; row < walk.rows(); ++row, walk.next()) {
    for (int64_t first = 0; first < walk.length(); first += kBlock) {
      const int64_t count = std::min(kBlock, walk.length() - first);
      checkpoint(10 * count);
      visit(walk, first, count);
    }
  }
}

int64_t offset_of(const RowWalk& walk, int view, int64_t position) {
  return walk.offset(view) + position * walk.step(view);
}

// Computes output = f(first input, last input), with the two inputs converted to A and B.
template <typename A, typename B, typename F>
void map(const Call& call, F f) {
  const int last = static_cast<int>(call.in.size()) - 1;
  for_each_block(call, [&](const RowWalk& walk, int64_t first, int64_t count) {
    A a[kBlock];
    B b[kBlock];
    load(call.in[0], offset_of(walk, 0, first), walk.step(0), count, dtype_of<A>(), a);
    load(call.in[last], offset_of(walk, last, first), walk.step(last), count, dtype_of<B>(), b);
    for (int64_t i = 0; i < count; ++i) a[i] = f(a[i], b[i]);
    store(call.out[0], offset_of(walk, last + 1, first), walk.step(last + 1), count, dtype_of<A>(), a);
  });
}

double apply(UnaryFn fn, double x) {
  switch (fn) {
    case UnaryFn::kNeg: return -x;
    case UnaryFn::kAbs: return std::fabs(x);
    case UnaryFn::kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case UnaryFn::kFloor: return std::floor(x);
    case UnaryFn::kCeil: return std::ceil(x);
    case UnaryFn::kRound: return std::nearbyint(x);
    case UnaryFn::kSqrt: return std::sqrt(x);
    case UnaryFn::kExp: return std::exp(x);
    case UnaryFn::kLog: return std::log(x);
    case UnaryFn::kLog1p: return std::log1p(x);
    case UnaryFn::kExpm1: return std::expm1(x);
    case UnaryFn::kErf: return std::erf(x);
    case UnaryFn::kSigmoid: return 1 / (1 + std::exp(-x));
    case UnaryFn::kTanh: return std::tanh(x);
    case UnaryFn::kSin: return std::sin(x);
    case UnaryFn::kCos: return std::cos(x);
    case UnaryFn::kTan: return std::tan(x);
    case UnaryFn::kAsin: return std::asin(x);
    case UnaryFn::kAcos: return std::acos(x);
    case UnaryFn::kAtan: return std::atan(x);
    case UnaryFn::kSinh: return std::sinh(x);
    case UnaryFn::kCosh: return std::cosh(x);
    case UnaryFn::kAsinh: return std::asinh(x);
    case UnaryFn::kAcosh: return std::acosh(x);
    case UnaryFn::kAtanh: return std::atanh(x);
    case UnaryFn::kNot: break;
  }
  return x == 0;
}

template <std::integral T>
T apply(UnaryFn fn, T x) {
  const T negated = times(x, static_cast<T>(-1));
  switch (fn) {
    case UnaryFn::kNeg: return negated;
    case UnaryFn::kAbs: return x > 0 ? x : negated;
    case UnaryFn::kSign: return x > 0 ? 1 : x == 0 ? 0 : static_cast<T>(-1);
    case UnaryFn::kNot: return ~x;
    default: return x;  // Rounding leaves an integer as it is.
  }
}

template <std::integral T>
T integer_power(T base, int64_t exponent) {
  if (exponent < 0) return times(base, base) != 1 ? 0 : exponent % 2 == 0 ? 1 : base;
  T result = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) {
    if (exponent % 2 == 1) result = times(result, base);
  }
  return result;
}

template <typename T>
T divide(BinaryFn fn, T a, T b) {
  T remainder = 0;
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) fail(ErrorCode::kInvalidInput, "integer division by zero");
    // Dividing the lowest integer by -1 would trap.
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return fn == BinaryFn::kDiv ? times(a, b) : 0;
    if (fn == BinaryFn::kDiv) return a / b;
    remainder = a % b;
  } else {
    if (fn == BinaryFn::kDiv) return a / b;
    remainder = std::fmod(a, b);
    if (fn == BinaryFn::kMod && remainder == 0) return std::copysign(0.0, b);
  }
  return fn == BinaryFn::kMod && remainder != 0 && (remainder > 0) != (b > 0) ? remainder + b : remainder;
}

template <std::integral T>
T apply_to_bits(BinaryFn fn, T a, T b) {
  const bool shifts_out = static_cast<uint64_t>(b) >= 64;
  switch (fn) {
    case BinaryFn::kAnd: return a & b;
    case BinaryFn::kOr: return a | b;
    case BinaryFn::kXor: return a ^ b;
    case BinaryFn::kShiftLeft: return shifts_out ? 0 : a << b;
    default: return shifts_out ? a >> 63 >> 1 : a >> b;
  }
}

template <typename T>
T apply(BinaryFn fn, T a, T b) {
  switch (fn) {
    case BinaryFn::kAdd: return plus(a, b);
    case BinaryFn::kSub: return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
    case BinaryFn::kMul: return times(a, b);
    case BinaryFn::kDiv:
    case BinaryFn::kMod:
    case BinaryFn::kFmod: return divide(fn, a, b);
    case BinaryFn::kMax: return greater_or_nan(a, b);
    case BinaryFn::kMin: return lesser_or_nan(a, b);
    case BinaryFn::kEqual: return a == b;
    case BinaryFn::kLess: return a < b;
    case BinaryFn::kLessEqual: return a <= b;
    default:
      if constexpr (std::is_integral_v<T>) {
        return apply_to_bits(fn, a, b);
      } else {
        return std::pow(a, b);
      }
  }
}

void compare_strings(const Call& call) {
  for_each_block(call, [&](const RowWalk& walk, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) {
      call.out[0].as<bool>()[offset_of(walk, 2, i)] =
          call.in[0].as<std::string>()[offset_of(walk, 0, i)] == call.in[1].as<std::string>()[offset_of(walk, 1, i)];
    }
  });
}

}  // namespace

std::string_view name_of(UnaryFn fn) {
  static constexpr std::string_view kNames[] = {
      "neg",  "abs", "sign", "floor", "ceil", "round", "sqrt", "exp",  "log",  "log1p", "expm1", "erf",   "sigmoid",
      "tanh", "sin", "cos",  "tan",   "asin", "acos",  "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "not"};
  static_assert(std::size(kNames) == static_cast<size_t>(UnaryFn::kNot) + 1);
  return kNames[static_cast<size_t>(fn)];
}

std::string_view name_of(BinaryFn fn) {
  static constexpr std::string_view kNames[] = {"add",        "sub",         "mul",   "div",  "max",       "min",
                                                "pow",        "mod",         "fmod",  "and",  "or",        "xor",
                                                "shift_left", "shift_right", "equal", "less", "less_equal"};
  static_assert(std::size(kNames) == static_cast<size_t>(BinaryFn::kLessEqual) + 1);
  return kNames[static_cast<size_t>(fn)];
}

double apply_to_float(UnaryFn fn, double x) { return apply(fn, x); }

double apply_to_floats(BinaryFn fn, double a, double b) { return apply(fn, a, b); }

Types Unary::infer(const Types& in, Symbols&) const {
  const DType dtype = in[0].dtype;
  expect(is_plain(dtype) && !(fn == UnaryFn::kNot && is_float(dtype)), "{} does not take {}", name_of(fn),
         name_of(dtype));
  return {in[0]};
}

void Unary::evaluate(const Call& call) const {
  const bool exact_on_integers = fn <= UnaryFn::kRound || fn == UnaryFn::kNot;
  with_wide_type(is_integer(call.in[0].dtype) && exact_on_integers ? call.in[0].dtype : DType::kFloat64,
                 [&]<typename T>(T) { map<T, T>(call, [&](T x, T) { return apply(fn, x); }); });
}

bool Binary::commutative() const {
  using enum BinaryFn;
  return fn == kAdd || fn == kMul || fn == kMax || fn == kMin || fn == kAnd || fn == kOr || fn == kXor || fn == kEqual;
}

Types Binary::infer(const Types& in, Symbols& symbols) const {
  const DType dtype = in[0].dtype;
  const bool on_bits = fn >= BinaryFn::kAnd && fn <= BinaryFn::kShiftRight;
  const bool types_agree = fn == BinaryFn::kPow ? is_plain(in[1].dtype) : in[1].dtype == dtype;
  const bool allowed =
      is_plain(dtype) ? !(on_bits && is_float(dtype)) : dtype == DType::kString && fn == BinaryFn::kEqual;
  expect(types_agree && allowed, "{} does not take {} and {}", name_of(fn), name_of(dtype), name_of(in[1].dtype));
  return {{is_comparison(fn) ? DType::kBool : dtype, symbols.broadcast(in[0].shape, in[1].shape)}};
}

void Binary::evaluate(const Call& call) const {
  const DType dtype = call.in[0].dtype;
  if (dtype == DType::kString) return compare_strings(call);
  const bool power = fn == BinaryFn::kPow;
  if (power && !is_float(dtype) && !is_float(call.in[1].dtype))
    return map<int64_t, int64_t>(call, integer_power<int64_t>);
  with_wide_type(power ? DType::kFloat64 : dtype,
                 [&]<typename T>(T) { map<T, T>(call, [&](T a, T b) { return apply(fn, a, b); }); });
}

Types Select::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kBool && in[1].dtype == in[2].dtype, "a {} condition cannot choose between {} and {}",
         name_of(in[0].dtype), name_of(in[1].dtype), name_of(in[2].dtype));
  return {{in[1].dtype, symbols.broadcast(in[0].shape, symbols.broadcast(in[1].shape, in[2].shape))}};
}

void Select::evaluate(const Call& call) const {
  const View& out = call.out[0];
  for_each_block(call, [&](const RowWalk& walk, int64_t first, int64_t count) {
    const auto chosen = [&](int64_t i) { return call.in[0].as<uint8_t>()[offset_of(walk, 0, i)] != 0 ? 1 : 2; };
    for (int64_t start = first, end = first; start < first + count; start = end) {
      const int from = chosen(start);
      while (end < first + count && chosen(end) == from) ++end;
      copy_elements(out.dtype, call.in[from].at(offset_of(walk, from, start)), walk.step(from),
                    out.at(offset_of(walk, 3, start)), walk.step(3), end - start);
    }
  });
}

Types Cast::infer(const Types& in, Symbols&) const {
  expect(size_of(to) > 0 && !is_container(to) && !is_container(in[0].dtype), "{} cannot be cast to {}",
         name_of(in[0].dtype), name_of(to));
  return {{to, in[0].shape}};
}

void Cast::evaluate(const Call& call) const {
  const View &in = call.in[0], &out = call.out[0];
  for_each_block(call, [&](const RowWalk& walk, int64_t first, int64_t count) {
    const int64_t run = walk.step(0) == 1 && walk.step(1) == 1 ? count : 1;
    for (int64_t i = first; i < first + count; i += run) {
      convert(in.dtype, in.at(offset_of(walk, 0, i)), to, out.at(offset_of(walk, 1, i)), run, rules);
    }
  });
}

}  // namespace cameo
