#include <cmath>

#include "engine/compiler/onnx/extensions.h"
#include "engine/compiler/onnx/operators/media/sampling.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/media/detection.h"

namespace cameo::onnx {
namespace {

// Grid coordinates run from -1 to 1. With "align_corners" those are the centres of the corner pixels, and otherwise
// their outer edges.

Expr affine_grid(const Operation& node) {
  const Expr theta = widened(node.of_rank(0, 3));
  const Shape spatial = sub_shape(node.shape(1), 2);
  const int rank = static_cast<int>(spatial.size());
  const Shape column = joined(spatial, {1});
  Exprs point{full(theta, column, 1)};
  for (int axis = 0; axis < rank; ++axis) {
    const Expr i = cast(positions(node.builder(), spatial[axis], rank - axis), theta.dtype());
    const Expr at = node.flag("align_corners") ? i * 2 / scalar_size(i, max(spatial[axis] - 1, 1)) - 1
                                               : (i * 2 + 1) / scalar_size(i, spatial[axis]) - 1;
    point.insert(point.begin(), broadcast(at, column));
  }
  const Expr grid = matmul(merge_axes(concat(point, rank), 0, rank), swap_axes(theta, 1, 2));
  return cast(reshape(grid, joined(joined({theta.dim(0)}, spatial), {rank})), node[0].dtype());
}

Expr grid_sample(const Operation& node) {
  const Expr x = node.of_rank_at_least(0, 3);
  const int rank = x.rank() - 2;
  const Expr grid =
      widened(reshape(node[1], joined(sub_shape(node.of_rank(1, x.rank()).shape(), 0, rank + 1), {rank})));
  const bool aligned = node.flag("align_corners");
  Exprs coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr at = pick(grid, rank + 1, rank - 1 - axis) + 1;
    const Dim& size = x.dim(2 + axis);
    coordinates.push_back(aligned ? at / 2 * scalar_size(at, size - 1) : (at * scalar_size(at, size) - 1) / 2);
  }
  const std::string_view mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const Expr y = sample(as_real(x), coordinates,
                        mode == "nearest"         ? Interpolation::kNearest
                        : mode.ends_with("cubic") ? Interpolation::kCubic
                                                  : Interpolation::kLinear,
                        padding == "zeros"    ? Outside::kZeros
                        : padding == "border" ? Outside::kEdge
                        : aligned             ? Outside::kReflect
                                              : Outside::kSymmetric);
  return cast(channels_first(y), x.dtype());
}

Expr pool_regions(const PoolRegions& op, Expr image, Expr regions, Expr numbers) {
  return cast(channels_first(emit(op, {channels_last(widened(image)), regions, numbers})), image.dtype());
}

Expr roi_align(const Operation& node) {
  const bool centred = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                         {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const PoolRegions op{node.choice("mode", {"avg", "max"}) == "avg" ? RegionFn::kAlignedMean : RegionFn::kAlignedMax,
                       node.positive("output_height", 1), node.positive("output_width", 1),
                       node.integer("sampling_ratio", 0), centred ? -HUGE_VAL : 1};
  return pool_regions(op, node[0], widened(node[1]) * node.real("spatial_scale", 1) - (centred ? 0.5 : 0),
                      as_indices(node[2]));
}

Expr max_roi_pool(const Operation& node) {
  const std::vector<int64_t>& bins = node.integers("pooled_shape");
  expect(bins.size() == 2 && bins[0] > 0 && bins[1] > 0, "'pooled_shape' must have two positive entries");
  const Expr rois = widened(node.of_rank(1, 2)), scaled = slice(rois, 1, 1, 4) * node.real("spatial_scale", 1);
  const Expr corners = unary(UnaryFn::kSign, scaled) * unary(UnaryFn::kFloor, abs(scaled) + 0.5);
  return pool_regions({RegionFn::kMax, bins[0], bins[1], 0, 1}, node[0], corners,
                      cast(pick(rois, 1, 0), DType::kInt64));
}

Expr non_max_suppression(const Operation& node) {
  Expr boxes = cast(node.of_rank(0, 3), DType::kFloat32);
  if (node.flag("center_point_box")) {
    const Expr centres = slice(boxes, 2, 0, 2), halves = slice(boxes, 2, 2, 2) / 2;
    boxes = concat({centres - halves, centres + halves}, 2);
  }
  const auto given = [&](int index) { return node.optional(index) && product(node[index].shape()) != 0; };
  const auto setting = [&](int index, DType dtype) {
    return cast(given(index) ? node.scalar(index) : boxes.scalar(0), dtype);
  };
  Exprs operands{boxes, cast(node[1], DType::kFloat32), setting(2, DType::kInt64), setting(3, DType::kFloat32)};
  if (given(4)) operands.push_back(setting(4, DType::kFloat32));
  return emit(NonMaxSuppression{}, operands);
}

Expr decode_image(const Operation& node) {
  const std::string_view format = node.choice("pixel_format", {"RGB", "BGR", "Grayscale"});
  const Expr rgb = emit(DecodeImage{node.extensions().decode_image}, {node[0]});
  if (format != "Grayscale") return format == "RGB" ? rgb : flip(rgb, 2);
  // These are the luma weights of ITU-R BT.601, with 16 fractional bits.
  const Expr weights = node.builder().constant(Tensor::of<int32_t>({3}, {19595, 38470, 7471}));
  return cast((reduce(ReduceFn::kSum, cast(rgb, DType::kInt32) * weights, {2}) + 0x8000) / 0x10000, DType::kUint8);
}

Expr image_scaler(const Operation& node) {
  const std::vector<float>& bias = node.reals("bias");
  const Expr x = node.of_rank(0, 4), y = x * node.real("scale", 1);
  if (bias.empty()) return y;
  return y + cast(node.builder().constant(Tensor::of({std::ssize(bias), 1, 1}, bias)), x.dtype());
}

constexpr Operator kOperators[] = {
    {"AffineGrid", affine_grid, "align_corners"},
    {"GridSample", grid_sample, "align_corners mode padding_mode"},
    {"ImageDecoder", decode_image, "pixel_format"},
    {"ImageScaler", image_scaler, "bias scale"},  // This operator was experimental, and lingers in old files.
    {"MaxRoiPool", max_roi_pool, "pooled_shape spatial_scale"},
    {"NonMaxSuppression", non_max_suppression, "center_point_box"},
    {"RoiAlign", roi_align,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
};

}  // namespace

Family vision_operators() { return {"Images and detection", "", kOperators}; }

}  // namespace cameo::onnx
