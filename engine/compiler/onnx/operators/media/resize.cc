// Resizing is separable, so each axis is gathered and blended in turn. The positions and weights are vectors of the
// length of one axis, and fold to constants when the sizes are known.

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/compiler/onnx/operators/media/sampling.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/blend.h"
#include "ops/tensors/convert.h"

namespace cameo::onnx {
namespace {

// A scale is kept as a fraction, so that a coordinate midway between two entries is seen to be exactly there.
struct Scale {
  Dim top;
  Dim bottom;
};

// Returns the simplest fraction that rounds to this float, found from its continued fraction. For example, 0.6f is 3/5.
Scale fraction_of(float scale) {
  expect(scale > 0x1p-24f && scale < 0x1p24f, "the scale {} is out of range", scale);
  int64_t top = 1, bottom = 0, last_top = 0, last_bottom = 1;
  for (double rest = scale; bottom == 0 || static_cast<float>(static_cast<double>(top) / bottom) != scale;) {
    const auto whole = static_cast<int64_t>(rest);
    last_top = std::exchange(top, whole * top + last_top);
    last_bottom = std::exchange(bottom, whole * bottom + last_bottom);
    rest = 1 / (rest - whole);
  }
  return {top, bottom};
}

// An AxisResize describes how one axis is resized.
struct AxisResize {
  int axis;
  Dim from;
  Dim to;
  Scale scale;
  Expr roi_start, roi_end;  // These are set only for "tf_crop_and_resize".
};

class Resizer {
 public:
  // Upsample, and the Resize of opset 10, always use "asymmetric" coordinates, which count from the corner.
  explicit Resizer(const Operation& node)
      : node_(node),
        legacy_(node.op() == "Upsample" || node.opset() < 11),
        transform_(legacy_ ? "asymmetric"
                           : node.choice("coordinate_transformation_mode",
                                         {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                          "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})) {
    const std::string_view mode = node.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
    mode_ = mode == "nearest" ? Interpolation::kNearest
            : mode == "cubic" ? Interpolation::kCubic
                              : Interpolation::kLinear;
  }

  Expr resize() const {
    std::vector<AxisResize> resizes = this->resizes();
    std::erase_if(resizes,
                  [](const AxisResize& s) { return !s.roi_start && s.from == s.to && s.scale.top == s.scale.bottom; });
    std::sort(resizes.begin(), resizes.end(), [](const AxisResize& a, const AxisResize& b) { return a.axis > b.axis; });
    if (resizes.empty()) return node_[0];

    // With the channels last, whole pixels are copied at once. The convolutions on either side use that layout too.
    const bool by_pixel = node_[0].rank() >= 4 && resizes.back().axis >= 2;
    Expr x = mode_ == Interpolation::kNearest ? node_[0] : as_real(node_[0]), beyond;
    if (by_pixel) x = channels_last(x);
    for (const AxisResize& resized : resizes) {
      const int axis = resized.axis - by_pixel;
      const Expr at = coordinates(resized);
      x = mode_ == Interpolation::kNearest ? take_nearest(x, axis, at, resized) : blend(x, axis, at, resized);
      if (!resized.roi_start) continue;
      const Expr outside = along(less(at, 0) | less(scalar_size(at, resized.from - 1), at), x, axis);
      beyond = beyond ? beyond | outside : outside;
    }
    if (beyond) x = select(beyond, node_.real("extrapolation_value", 0), x);
    return restored(by_pixel ? channels_first(x) : x);
  }

 private:
  static Expr along(Expr vector, Expr x, int axis) {
    return reshape(vector, joined(vector.shape(), Shape(x.rank() - 1 - axis, 1)));
  }

  Expr restored(Expr y) const {
    const DType dtype = node_[0].dtype();
    if (y.dtype() == dtype || !is_integer(dtype)) return cast(y, dtype);
    const double range = std::ldexp(1, bits_of(dtype)), lowest = is_signed(dtype) ? -range / 2 : 0;
    return cast(minimum(maximum(unary(UnaryFn::kRound, y), lowest), lowest + range - 1), dtype);
  }

  std::vector<float> scales() const {
    if (node_.has("height_scale")) return {1, 1, float(node_.real("height_scale")), float(node_.real("width_scale"))};
    const int index = legacy_ ? 1 : 2;
    if (!node_.optional(index) || product(node_[index].shape()) == 0) return node_.reals("scales");
    const Tensor scales = node_.constant(index).cast(DType::kFloat32);
    return {scales.values<float>().begin(), scales.values<float>().end()};
  }

  std::vector<AxisResize> resizes() const {
    const Expr x = node_[0];
    const std::vector<int> axes =
        node_.has("axes") ? checked_axes(node_.integers("axes"), x.rank()) : axes_from(0, x.rank());
    const std::vector<float> factors = scales();
    const std::string_view policy = node_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    const Shape sizes = !factors.empty()      ? Shape()
                        : policy == "stretch" ? node_.shape(3)
                                              : to_shape(node_.constant_integers(3));
    expect(factors.size() + sizes.size() == axes.size(), "there must be {} scales or sizes", axes.size());

    std::vector<AxisResize> resizes;
    const int count = static_cast<int>(axes.size());
    for (int i = 0; i < count; ++i) {
      const Dim& from = x.dim(axes[i]);
      const Scale scale = factors.empty() ? Scale{sizes[i], from} : fraction_of(factors[i]);
      AxisResize& resized = resizes.emplace_back(
          AxisResize{axes[i], from, factors.empty() ? sizes[i] : floor_div(from * scale.top, scale.bottom), scale});
      if (transform_ != "tf_crop_and_resize") continue;
      const Expr roi = reshape(cast(node_[1], DType::kFloat64), {2 * count});
      resized.roi_start = pick(roi, 0, i);
      resized.roi_end = pick(roi, 0, count + i);
    }
    if (!sizes.empty() && policy != "stretch") keep_aspect_ratio(resizes, policy == "not_larger");
    return resizes;
  }

  void keep_aspect_ratio(std::vector<AxisResize>& resizes, bool smallest) const {
    Symbols& symbols = node_.symbols();
    Scale common = resizes[0].scale;
    for (const AxisResize& resized : resizes) {
      const Dim smaller = is_less(resized.scale.top * common.bottom, common.top * resized.scale.bottom);
      const Dim better = smallest ? smaller : 1 - smaller;
      common = {symbols.bounded(choose(better, resized.scale.top, common.top)),
                symbols.bounded(choose(better, resized.scale.bottom, common.bottom))};
    }
    for (AxisResize& resized : resizes) {
      resized.scale = common;
      resized.to = floor_div(2 * resized.from * common.top + common.bottom, 2 * common.bottom);
    }
  }

  // Returns where each entry of the result lies in the input. Each coordinate is one division of whole numbers, so it
  // is rounded only once.
  Expr coordinates(const AxisResize& s) const {
    const Expr i = cast(node_.builder().iota(s.to), DType::kFloat64);
    const auto size = [&](const Dim& value) { return scalar_size(i, value); };
    const auto line = [&](const Dim& slope, const Dim& offset, const Dim& divisor) {
      return (i * size(slope) + size(offset)) / size(divisor);
    };
    const Dim &p = s.scale.top, &q = s.scale.bottom, several = is_less(1, s.to);
    if (transform_ == "half_pixel") return line(2 * q, q - p, 2 * p);
    if (transform_ == "pytorch_half_pixel") return line(2 * q, (q - p) * several, 2 * p);
    if (transform_ == "half_pixel_symmetric") return line(2 * q, (1 - s.to) * q + (s.from - 1) * p, 2 * p);
    if (transform_ == "tf_half_pixel_for_nn") return line(2 * q, q, 2 * p);
    if (transform_ == "asymmetric") return line(q, 0, p);
    if (transform_ == "align_corners") return line(s.from - 1, 0, max(s.to - 1, 1));
    const Expr across = line(2 * (s.from - 1), (1 - several) * (s.from - 1), 2 * max(s.to - 1, 1));
    return across * (s.roi_end - s.roi_start) + s.roi_start * size(s.from - 1);
  }

  Expr take_nearest(Expr x, int axis, Expr at, const AxisResize& s) const {
    const std::string_view rounding = !legacy_                                    ? rounding_
                                      : is_less(s.scale.top, s.scale.bottom) == 1 ? "ceil"
                                                                                  : "floor";
    const Expr index = rounding == "floor"               ? unary(UnaryFn::kFloor, at)
                       : rounding == "ceil"              ? unary(UnaryFn::kCeil, at)
                       : rounding == "round_prefer_ceil" ? unary(UnaryFn::kFloor, at + 0.5)
                                                         : unary(UnaryFn::kCeil, at - 0.5);
    return gather(x, fold_inside(cast(index, DType::kInt64), s.from, Outside::kEdge), axis);
  }

  Expr blend(Expr x, int axis, Expr at, const AxisResize& s) const {
    // For antialiasing, the filter is widened by as much as the axis shrinks.
    const Scale width =
        node_.flag("antialias") ? Scale{max(s.scale.top, s.scale.bottom), max(s.scale.top, 1)} : Scale{1, 1};
    const Dim reach = ceil_div(reach_of(mode_) * width.top, width.bottom), taps = 2 * reach;
    const Expr offsets = cast(positions(node_.builder(), taps, 1), at.dtype()) + scalar_size(at, 1 - reach);
    const Expr index = unary(UnaryFn::kFloor, at) + offsets, inside = fold_inside(index, s.from, Outside::kEdge);

    Expr weights = weight_at((index - at) * scalar_size(at, width.bottom) / scalar_size(at, width.top), mode_,
                             node_.real("cubic_coeff_a", -0.75));
    if (node_.flag("exclude_outside")) weights = select(equal(index, inside), weights, 0);
    weights = cast(weights / reduce(ReduceFn::kSum, weights, {0}), x.dtype());
    return emit(Blend{axis}, {x, cast(inside, DType::kInt64), weights});
  }

  const Operation& node_;
  bool legacy_;
  std::string_view transform_;
  std::string_view rounding_;
  Interpolation mode_;
};

Expr resize(const Operation& node) { return Resizer(node).resize(); }

constexpr Operator kOperators[] = {
    {"Resize", resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", resize, "height_scale mode scales width_scale"},
};

}  // namespace

Family resize_operators() { return {"Resizing", "", kOperators}; }

}  // namespace cameo::onnx
