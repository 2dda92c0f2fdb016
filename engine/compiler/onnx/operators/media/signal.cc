#include "engine/compiler/onnx/operators/media/signal.h"

#include <cmath>
#include <numbers>

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/media/fourier.h"
#include "ops/primitives/movement.h"

namespace cameo::onnx {
namespace {

// Signals here are float64 [..., length, 2].

Expr as_complex(Expr x) {
  x = cast(x, DType::kFloat64);
  x.emitter().symbols().require(is_less(0, x.dim(-1)) * is_less(x.dim(-1), 3),
                                "the last axis of {} must have size 1 or 2", {x.shape()});
  Shape shape = x.shape();
  shape.back() = 2;
  return reshape(pad(x, x.rank() - 1, 0, 2 - x.dim(-1), x.scalar(0)), shape);
}

Expr conjugate(Expr x) { return x * builder_of(x).constant(Tensor::of<double>({2}, {1, -1})); }

Expr with_length(Expr x, const Dim& length) { return pad(x, x.rank() - 2, 0, length - x.dim(-2), x.scalar(0)); }

bool is_real_signal(Expr x) { return x.emitter().symbols().assume(is_equal(x.dim(-1), 1)); }

Expr forward(Expr x, bool is_real, bool onesided) {
  const Expr spectrum = emit(Fourier{is_real}, {x});
  return onesided ? slice(spectrum, -2, 0, floor_div(x.dim(-2), 2) + 1) : spectrum;
}

Expr inverse(Expr x) { return conjugate(emit(Fourier{}, {conjugate(x)})) / scalar_size(x, x.dim(-2)); }

// The spectrum of a real signal mirrors itself, so half of it is enough.
Expr inverse_to_real(Expr x, const Dim& length) {
  const Dim half = floor_div(length, 2) + 1;
  x = with_length(x, half);
  return slice(inverse(concat({x, conjugate(slice(x, -2, length - half, length - half, -1))}, -2)), -1, 0, 1);
}

Expr dft(const Operation& node) {
  const int rank = node.of_rank_at_least(0, 2).rank();
  const int axis =
      node.optional(2) ? checked_axis(node.constant_integer(2), rank) : node.axis(rank, node.opset() < 20 ? 1 : -2);
  expect(axis < rank - 1, "the last axis holds the real and imaginary parts, and cannot be transformed");
  const Expr x = move_axis(as_complex(node[0]), axis, rank - 2);
  const bool backward = node.flag("inverse"), onesided = node.flag("onesided");
  const Dim length = node.optional(1) ? node.size(1) : backward && onesided ? 2 * (x.dim(-2) - 1) : x.dim(-2);
  node.symbols().require(is_less(0, length), "cannot transform {} samples", {{length}});
  const Expr y = !backward  ? forward(with_length(x, length), is_real_signal(node[0]), onesided)
                 : onesided ? inverse_to_real(x, length)
                            : inverse(with_length(x, length));
  return cast(move_axis(y, rank - 2, axis), node[0].dtype());
}

Expr stft(const Operation& node) {
  // PyTorch leaves out the last axis of a real signal.
  const Expr given = node[0].rank() == 2 ? unsqueeze(node[0], 2) : node.of_rank(0, 3), signal = as_complex(given);
  const Dim hop = node.size(1), length = node.optional(3)   ? node.size(3)
                                         : node.optional(2) ? node.of_rank(2, 1).dim(0)
                                                            : signal.dim(1);
  node.symbols().require(is_less(0, hop) * is_less(0, length) * is_at_most(length, signal.dim(1)),
                         "frames with the length and step {} do not fit a signal of {}",
                         {{length, hop}, signal.shape()});
  const Expr starts = positions(node.builder(), floor_div(signal.dim(1) - length, hop) + 1, 1);
  Expr frames = gather(signal, starts * scalar_size(starts, hop) + positions(node.builder(), length), 1);
  if (node.optional(2)) frames = frames * reshape(cast(node[2], DType::kFloat64), {length, 1});
  return cast(forward(frames, is_real_signal(given), node.flag("onesided", true)), node[0].dtype());
}

// Computes a0 - a1 cos(x) + a2 cos(2x), over one period.
Expr cosine_window(const Operation& node, double a0, double a1, double a2) {
  const Dim size = node.size(0);
  const Expr n = cast(node.builder().iota(size), DType::kFloat64);
  const Expr angle = n * (2 * std::numbers::pi) / scalar_size(n, node.flag("periodic", true) ? size : size - 1);
  const Expr window = a0 - unary(UnaryFn::kCos, angle) * a1 + unary(UnaryFn::kCos, angle * 2) * a2;
  return cast(window, node.dtype("output_datatype", DType::kFloat32));
}

Expr hamming_window(const Operation& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54f), node.real("beta", 0.46f), 0);
}

// The filters are triangles whose corners are evenly spaced on the mel scale, and then rounded down to bins of the
// spectrum.
Expr mel_weight_matrix(const Operation& node) {
  const auto real = [&](int index) { return cast(node.scalar(index), DType::kFloat64); };
  const auto mel = [](Expr hertz) { return unary(UnaryFn::kLog1p, hertz / 700); };
  const Dim bands = node.size(0);
  const Expr steps = cast(node.builder().iota(bands + 2), DType::kFloat64);
  const Expr hertz =
      unary(UnaryFn::kExpm1, steps * ((mel(real(4)) - mel(real(3))) / (real(0) + 2)) + mel(real(3))) * 700;
  const Expr corners = unary(UnaryFn::kFloor, (real(1) + 1) * hertz / real(2));
  const Expr low = slice(corners, 0, 0, bands), peak = slice(corners, 0, 1, bands), high = slice(corners, 0, 2, bands);
  const Expr bin = cast(positions(node.builder(), floor_div(node.size(1), 2) + 1, 1), DType::kFloat64);
  const Expr slope = select(less(bin, peak), (bin - low) / (peak - low), (high - bin) / (high - peak));
  return cast(select(equal(bin, peak), 1, maximum(slope, 0)), node.dtype("output_datatype", DType::kFloat32));
}

const Value* before_casts(const Value* value) {
  while (value->made_by<Cast>()) value = value->input(0);
  return value;
}

bool is_made_by(const Value* value, BinaryFn fn) {
  return value->made_by<Binary>() && value->made_by<Binary>()->fn == fn;
}

// Returns whether the value is an arc tangent plus `shift`, to the precision of a 16-bit float.
bool is_shifted_atan(const Value* value, double shift) {
  value = before_casts(value);
  const bool adds = is_made_by(value, BinaryFn::kAdd);
  if (!adds && !is_made_by(value, BinaryFn::kSub)) return false;
  const int first = adds && value->input(0)->scalar() ? 1 : 0;
  const Unary* function = before_casts(value->input(first))->made_by<Unary>();
  const double term = value->input(1 - first)->scalar().value_or(0);
  return function && function->fn == UnaryFn::kAtan && std::abs((adds ? term : -term) - shift) < 0.01;
}

// Returns whether the value was only picked from the spectrum of a real signal, and perhaps scaled.
bool is_from_real_spectrum(const Value* value) {
  while (value->producer) {
    if (const Fourier* transform = value->made_by<Fourier>()) return transform->is_real;
    const auto is_factor = [&](int input) { return value->input(input)->scalar().value_or(0) > 0; };
    const bool multiplies = is_made_by(value, BinaryFn::kMul);
    if (value->producer->op.is(OpClass::kView) || value->made_by<Gather>() || value->made_by<Cast>() ||
        ((multiplies || is_made_by(value, BinaryFn::kDiv)) && is_factor(1))) {
      value = value->input(0);
    } else if (multiplies && is_factor(0)) {
      value = value->input(1);
    } else {
      return false;
    }
  }
  return false;
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", [](const Operation& node) { return cosine_window(node, 0.42, 0.5, 0.08); },
     "output_datatype periodic"},
    {"DFT", dft, "axis inverse onesided"},
    {"HammingWindow", hamming_window, "alpha beta output_datatype periodic"},
    {"HannWindow", [](const Operation& node) { return cosine_window(node, 0.5, 0.5, 0); }, "output_datatype periodic"},
    {"MelWeightMatrix", mel_weight_matrix, "output_datatype"},
    {"STFT", stft, "onesided"},
};

}  // namespace

Expr mend_phase_condition(Expr condition, Expr then, Expr otherwise) {
  const Value* test = before_casts(condition.value());
  if (!is_made_by(test, BinaryFn::kLess) || test->input(0)->scalar() != 0.0 ||
      !is_shifted_atan(then.value(), std::numbers::pi) || !is_shifted_atan(otherwise.value(), -std::numbers::pi) ||
      !is_from_real_spectrum(test->input(1))) {
    return condition;
  }
  Builder& builder = builder_of(condition);
  return less_equal(builder.expr(test->input(0)), builder.expr(test->input(1)));
}

Family signal_operators() { return {"Signals", "", kOperators}; }

}  // namespace cameo::onnx
