#include <cmath>

#include "engine/compiler/onnx/file/syntax.h"
#include "engine/compiler/onnx/operators/media/signal.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/bit_cast.h"
#include "ops/tensors/convert.h"

namespace cameo::onnx {
namespace {

template <UnaryFn kFn>
Expr apply(const Operation& node) {
  return unary(kFn, node[0]);
}

// Before opset 7, the second operand could be lined up with any axis of the first.
Expr second_operand(const Operation& node) {
  const Expr a = node[0], b = node[1];
  if (!node.flag("broadcast") || !node.has("axis") || product(b.shape()) == 1) return b;
  const int trailing = a.rank() - node.axis(a.rank()) - b.rank();
  expect(trailing >= 0, "the second input does not fit at that axis");
  return reshape(b, joined(b.shape(), Shape(trailing, 1)));
}

template <BinaryFn kFn>
Expr combine(const Operation& node) {
  return binary(kFn, node[0], second_operand(node));
}

template <BinaryFn kFn>
Expr combine_swapped(const Operation& node) {
  return binary(kFn, second_operand(node), node[0]);
}

template <BinaryFn kFn>
Expr combine_all(const Operation& node) {
  Expr result = node[0];
  for (const Expr input : node.inputs(1)) result = binary(kFn, result, input);
  return result;
}

Expr mean(const Operation& node) {
  Expr sum = widened(node[0]);
  for (const Expr input : node.inputs(1)) sum = sum + widened(input);
  return cast(sum / node.input_count(), node[0].dtype());
}

Expr mod(const Operation& node) {
  return binary(node.flag("fmod") ? BinaryFn::kFmod : BinaryFn::kMod, node[0], node[1]);
}

Expr bit_shift(const Operation& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return binary(left ? BinaryFn::kShiftLeft : BinaryFn::kShiftRight, node[0], node[1]);
}

Expr is_inf(const Operation& node) {
  const Expr x = widened(node[0]);
  // Nothing equals NaN, so it stands for a sign that is not to be detected.
  return equal(x, node.flag("detect_positive", true) ? INFINITY : NAN) |
         equal(x, node.flag("detect_negative", true) ? -INFINITY : NAN);
}

Expr clip(const Operation& node) {
  Expr x = node[0];
  if (node.has("min")) x = maximum(x, node.real("min"));
  if (node.optional(1)) x = maximum(x, node.scalar(1));
  if (node.has("max")) x = minimum(x, node.real("max"));
  if (node.optional(2)) x = minimum(x, node.scalar(2));
  return x;
}

Expr cast_to(const Operation& node, DType dtype) {
  const std::string_view mode = node.choice("round_mode", {"up", "down", "nearest"});
  const CastRules rules{node.flag("saturate", true), mode == "up"     ? CastRules::Round::kUp
                                                     : mode == "down" ? CastRules::Round::kDown
                                                                      : CastRules::Round::kNearest};
  return rules == CastRules{} ? cast(node[0], dtype) : emit(Cast{dtype, rules}, {node[0]});
}

Expr lower_cast(const Operation& node) {
  if (node.attribute("to").strings.empty()) return cast_to(node, node.dtype("to"));
  // Before opset 6 the type was given by name. The names are listed in the order of their numbers.
  constexpr std::string_view kNames[] = {"FLOAT",  "UINT8", "INT8",    "UINT16", "INT16",  "INT32", "INT64",
                                         "STRING", "BOOL",  "FLOAT16", "DOUBLE", "UINT32", "UINT64"};
  for (int i = 0; i < std::ssize(kNames); ++i) {
    if (node.text("to") == kNames[i]) return cast_to(node, dtype_from_number(i + 1));
  }
  fail(ErrorCode::kUnsupported, "the element type '{}' is unknown", node.text("to"));
}

Expr bit_cast(const Operation& node) {
  const DType to = node.dtype("to");
  expect(bits_of(to) == bits_of(node[0].dtype()), "the target type {} has another width than the input's type",
         name_of(to));
  return emit(BitCast{to, bits_of(to)}, {node[0]});
}

constexpr std::string_view kLegacy = "axis broadcast";

Expr where(const Operation& node) { return select(mend_phase_condition(node[0], node[1], node[2]), node[1], node[2]); }

constexpr Operator kOperators[] = {
    {"Abs", apply<UnaryFn::kAbs>},
    {"Acos", apply<UnaryFn::kAcos>},
    {"Acosh", apply<UnaryFn::kAcosh>},
    {"Add", combine<BinaryFn::kAdd>, kLegacy},
    {"And", combine<BinaryFn::kAnd>, kLegacy},
    {"Asin", apply<UnaryFn::kAsin>},
    {"Asinh", apply<UnaryFn::kAsinh>},
    {"Atan", apply<UnaryFn::kAtan>},
    {"Atanh", apply<UnaryFn::kAtanh>},
    {"BitCast", bit_cast, "to"},
    {"BitShift", bit_shift, "direction"},
    {"BitwiseAnd", combine<BinaryFn::kAnd>},
    {"BitwiseNot", apply<UnaryFn::kNot>},
    {"BitwiseOr", combine<BinaryFn::kOr>},
    {"BitwiseXor", combine<BinaryFn::kXor>},
    {"Cast", lower_cast, "round_mode saturate to"},
    {"CastLike", [](const Operation& node) { return cast_to(node, node[1].dtype()); }, "round_mode saturate"},
    {"Ceil", apply<UnaryFn::kCeil>},
    {"Clip", clip, "max min"},
    {"Cos", apply<UnaryFn::kCos>},
    {"Cosh", apply<UnaryFn::kCosh>},
    {"Div", combine<BinaryFn::kDiv>, kLegacy},
    {"Equal", combine<BinaryFn::kEqual>, kLegacy},
    {"Erf", apply<UnaryFn::kErf>},
    {"Exp", apply<UnaryFn::kExp>},
    {"Expm1", apply<UnaryFn::kExpm1>},
    {"Floor", apply<UnaryFn::kFloor>},
    {"Greater", combine_swapped<BinaryFn::kLess>, kLegacy},
    {"GreaterOrEqual", combine_swapped<BinaryFn::kLessEqual>},
    {"IsInf", is_inf, "detect_negative detect_positive"},
    {"IsNaN", [](const Operation& node) { return is_nan(widened(node[0])); }},
    {"Less", combine<BinaryFn::kLess>, kLegacy},
    {"LessOrEqual", combine<BinaryFn::kLessEqual>},
    {"Log", apply<UnaryFn::kLog>},
    {"Log1p", apply<UnaryFn::kLog1p>},
    {"Max", combine_all<BinaryFn::kMax>},
    {"Mean", mean},
    {"Min", combine_all<BinaryFn::kMin>},
    {"Mod", mod, "fmod"},
    {"Mul", combine<BinaryFn::kMul>, kLegacy},
    {"Neg", apply<UnaryFn::kNeg>},
    {"Not", apply<UnaryFn::kNot>},
    {"Or", combine<BinaryFn::kOr>, kLegacy},
    {"Pow", combine<BinaryFn::kPow>, kLegacy},
    {"Reciprocal", [](const Operation& node) { return 1 / node[0]; }},
    {"Round", apply<UnaryFn::kRound>},
    {"Sign", apply<UnaryFn::kSign>},
    {"Sin", apply<UnaryFn::kSin>},
    {"Sinh", apply<UnaryFn::kSinh>},
    {"Sqrt", apply<UnaryFn::kSqrt>},
    {"Sub", combine<BinaryFn::kSub>, kLegacy},
    {"Sum", combine_all<BinaryFn::kAdd>},
    {"Tan", apply<UnaryFn::kTan>},
    {"Where", where},
    {"Xor", combine<BinaryFn::kXor>, kLegacy},
};

}  // namespace

Family math_operators() { return {"Elementwise", "", kOperators}; }

}  // namespace cameo::onnx
