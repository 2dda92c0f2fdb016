#include "engine/compiler/onnx/operators/media/sampling.h"

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/blend.h"

namespace cameo::onnx {
namespace {

struct Tap {
  Expr place;   // The positions are int64.
  Expr weight;  // A null weight stands for 1.
};

Expr times(Expr a, Expr b) { return a && b ? a * b : a ? a : b; }

std::vector<Tap> taps_along(Expr coordinate, const Dim& length, Interpolation mode, Outside outside) {
  const bool nearest = mode == Interpolation::kNearest;
  const Expr base = unary(nearest ? UnaryFn::kRound : UnaryFn::kFloor, coordinate);
  std::vector<Tap> taps;
  for (int offset = 1 - reach_of(mode); offset <= (nearest ? 0 : reach_of(mode)); ++offset) {
    const Expr index = base + offset, inside = fold_inside(select(is_nan(index), 0, index), length, outside);
    Expr weight = nearest ? Expr() : weight_at(index - coordinate, mode);
    if (outside == Outside::kZeros) weight = select(equal(index, inside), weight ? weight : index.scalar(1), 0);
    taps.push_back({cast(inside, DType::kInt64), weight});
  }
  return taps;
}

}  // namespace

Expr fold_inside(Expr index, const Dim& length, Outside outside) {
  const auto size = [&](const Dim& value) { return scalar_size(index, value); };
  const auto modulo = [&](const Dim& period) { return binary(BinaryFn::kMod, index, size(max(period, 1))); };
  if (outside == Outside::kWrap) return modulo(length);
  if (outside == Outside::kZeros || outside == Outside::kEdge) return minimum(maximum(index, 0), size(length - 1));
  const Dim period = outside == Outside::kReflect ? 2 * length - 2 : 2 * length;
  const Expr phase = modulo(period);
  return minimum(phase, size(period - (outside == Outside::kSymmetric)) - phase);
}

Expr weight_at(Expr distance, Interpolation mode, double cubic_a) {
  const Expr d = abs(distance);
  if (mode == Interpolation::kLinear) return maximum(1 - d, 0);
  // This is Keys' cubic convolution kernel.
  const Expr near = (d * (cubic_a + 2) - (cubic_a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * cubic_a;
  return select(less_equal(d, 1), near, select(less(d, 2), far, 0));
}

Expr sample(Expr image, const Exprs& coordinates, Interpolation mode, Outside outside) {
  constexpr size_t kMaxTaps = 256;
  std::vector<Tap> corners{{positions(builder_of(image), image.dim(0), coordinates[0].rank() - 1)}};
  for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
    const Dim& length = image.dim(2 + axis);
    std::vector<Tap> extended;
    for (const Tap& tap : taps_along(coordinates[axis], length, mode, outside)) {
      for (const Tap& corner : corners) {
        extended.push_back({locate(corner.place, length, tap.place), times(corner.weight, tap.weight)});
      }
    }
    corners = std::move(extended);
    if (corners.size() > kMaxTaps) fail(ErrorCode::kUnsupported, "a sample may mix at most {} entries", kMaxTaps);
  }
  const Expr pixels = merge_axes(channels_last(image), 0, image.rank() - 1);
  if (!corners[0].weight) return gather(pixels, corners[0].place, 0);

  const Shape shape = corners[0].place.shape(), row{1, product(shape)};
  Exprs places, weights;
  for (const Tap& corner : corners) {
    places.push_back(reshape(corner.place, row));
    weights.push_back(reshape(broadcast(cast(corner.weight, image.dtype()), shape), row));
  }
  return split_axis(emit(Blend{0}, {pixels, concat(places, 0), concat(weights, 0)}), 0, shape);
}

}  // namespace cameo::onnx
