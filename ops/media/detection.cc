#include "ops/media/detection.h"

#include <algorithm>
#include <cmath>

#include "ops/fail.h"
#include "ops/primitives/movement.h"

namespace cameo {
namespace {

struct Box {
  explicit Box(const float* c)
      : top(std::min(c[0], c[2])),
        left(std::min(c[1], c[3])),
        bottom(std::max(c[0], c[2])),
        right(std::max(c[1], c[3])) {}

  float area() const { return (bottom - top) * (right - left); }

  float top, left, bottom, right;
};

// Holds the boxes that have been kept. Each coordinate lies in arrays of a fixed length, and the overlap test has no
// branch, so that the compiler vectorises it.
class KeptBoxes {
 public:
  int64_t size() const { return size_; }

  void add(const Box& box) {
    if (size_ % kGroup == 0) groups_.emplace_back();
    Group& group = groups_.back();
    const int64_t i = size_++ % kGroup;
    group.top[i] = box.top;
    group.left[i] = box.left;
    group.bottom[i] = box.bottom;
    group.right[i] = box.right;
  }

  bool any_overlaps(const Box box, float threshold) const {
    return std::ranges::any_of(groups_, [=](const Group& g) {
      int overlaps = 0;
      for (int i = 0; i < kGroup; ++i) {
        const float top = g.top[i], left = g.left[i], bottom = g.bottom[i], right = g.right[i];
        const float height = std::min(box.bottom, bottom) - std::max(box.top, top);
        const float width = std::min(box.right, right) - std::max(box.left, left);
        const float share = height * width / (box.area() + (bottom - top) * (right - left) - height * width);
        overlaps |= int{height > 0} & int{width > 0} & int{share > threshold};
      }
      return overlaps != 0;
    });
  }

 private:
  static constexpr int kGroup = 16;

  // Places that are not yet used hold empty boxes, which overlap nothing.
  struct Group {
    float top[kGroup], left[kGroup], bottom[kGroup], right[kGroup];
  };

  std::vector<Group> groups_;
  int64_t size_ = 0;
};

template <typename T>
void pool_regions(const PoolRegions& op, const Call& call) {
  const View& x = call.in[0];
  const int64_t channels = x.shape[3];
  const bool sums = op.fn == RegionFn::kAlignedMean;
  T* out = call.out[0].as<T>();
  for (int64_t r = 0; r < call.in[1].shape[0]; ++r) {
    const T* corners = call.in[1].as<T>() + 4 * r;
    const T* image = x.as<T>() + checked_index(call.in[2].as<int64_t>()[r], x.shape[0]) * x.size(1, 4);
    const std::vector<RegionBin> columns = op.bins_along(corners[0], corners[2], op.columns, x.shape[2]);
    for (const RegionBin& row : op.bins_along(corners[1], corners[3], op.rows, x.shape[1])) {
      for (const RegionBin& column : columns) {
        const bool has_zero = sums || row.overhangs || column.overhangs || row.taps.empty() || column.taps.empty();
        std::fill_n(out, channels, has_zero ? 0 : -INFINITY);
        for (const PixelShare& down : row.taps) {
          checkpoint(channels * std::ssize(column.taps));
          for (const PixelShare& across : column.taps) {
            const T* pixel = image + (down.pixel * x.shape[2] + across.pixel) * channels;
            const auto weight = static_cast<T>(down.weight * across.weight);
            for (int64_t c = 0; c < channels; ++c)
              out[c] = sums ? out[c] + pixel[c] * weight : std::max(out[c], pixel[c] * weight);
          }
        }
        out += channels;
      }
    }
  }
}

}  // namespace

Types NonMaxSuppression::infer(const Types& in, Symbols& symbols) const {
  const Shape &boxes = in[0].shape, &scores = in[1].shape;
  expect(boxes.size() == 3 && scores.size() == 3, "boxes and scores must have rank 3");
  symbols.require(is_equal(boxes[0], scores[0]) * is_equal(boxes[1], scores[2]) * is_equal(boxes[2], 4),
                  "boxes of {} do not fit scores of {}", {boxes, scores});
  return {{DType::kInt64, {symbols.late(), 3}}};
}

Tensors NonMaxSuppression::produce(const Tensors& in) const {
  const int64_t classes = in[1].shape()[1], count = in[1].shape()[2], limit = in[2].values<int64_t>()[0];
  const float overlap = in[3].values<float>()[0], least = in.size() > 4 ? in[4].values<float>()[0] : NAN;
  std::vector<int64_t> result;
  // This is a heap, because few candidates are ever taken. Positions are negated, so that the earlier box wins a tie.
  std::vector<std::pair<float, int64_t>> candidates;
  for (int64_t list = 0; count > 0 && list < in[1].size() / count; ++list) {
    const float* boxes = in[0].values<float>().data() + list / classes * count * 4;
    const float* scores = in[1].values<float>().data() + list * count;
    candidates.clear();
    KeptBoxes kept;
    checkpoint(count);
    for (int64_t i = 0; i < count; ++i) {
      if (!(scores[i] <= least) && !std::isnan(scores[i])) candidates.emplace_back(scores[i], -i);
    }
    std::make_heap(candidates.begin(), candidates.end());
    for (; !candidates.empty() && kept.size() < limit; candidates.pop_back()) {
      std::pop_heap(candidates.begin(), candidates.end());
      checkpoint(100 + kept.size());
      const int64_t index = -candidates.back().second;
      const Box box(boxes + 4 * index);
      if (kept.any_overlaps(box, overlap)) continue;
      kept.add(box);
      result.insert(result.end(), {list / classes, list % classes, index});
    }
  }
  return {Tensor::of({std::ssize(result) / 3, 3}, result)};
}

Types PoolRegions::infer(const Types& in, Symbols& symbols) const {
  const DType dtype = in[0].dtype;
  expect((dtype == DType::kFloat32 || dtype == DType::kFloat64) && in[1].dtype == dtype &&
             in[2].dtype == DType::kInt64 && in[0].rank() == 4 && in[1].rank() == 2 && in[2].rank() == 1,
         "cannot pool the regions {} of {}", to_string(in[1]), to_string(in[0]));
  symbols.require(is_equal(in[1].shape[0], in[2].shape[0]) * is_equal(in[1].shape[1], 4),
                  "regions of {} do not fit batch indices of {}", {in[1].shape, in[2].shape});
  return {{dtype, {in[1].shape[0], rows, columns, in[0].shape[3]}}};
}

std::vector<RegionBin> PoolRegions::bins_along(double from, double to, int64_t count, int64_t pixels) const {
  constexpr double kMaxSamples = 1 << 16;
  const double side = std::max(to - from + (fn == RegionFn::kMax), least_side) / static_cast<double>(count);
  const double points = samples > 0 ? static_cast<double>(samples) : std::ceil(side),
               size = static_cast<double>(pixels);
  if (!std::isfinite(side) || points > kMaxSamples) {
    fail(ErrorCode::kInvalidInput, "the region from {} to {} needs more than {} samples for each bin", from, to,
         kMaxSamples);
  }
  if (std::max(points, 1.0) * static_cast<double>(count) > 1 << 20) {
    fail(ErrorCode::kResourceExhausted, "{} bins of {} samples are past the limit of 2^20 samples on a side", count,
         points);
  }
  std::vector<RegionBin> bins(count);
  checkpoint(count * static_cast<int64_t>(10 * std::max(points, 1.0)));
  for (int64_t i = 0; i < count; ++i) {
    const double start = static_cast<double>(i) * side;
    if (fn == RegionFn::kMax) {
      // A bin that ends on a pixel's edge must not take the next one through a rounding error.
      const auto clamped = [&](double edge) { return static_cast<int64_t>(std::clamp(from + edge, 0.0, size)); };
      const int64_t end = clamped(std::ceil(start + side - 1e-9));
      for (int64_t pixel = clamped(std::floor(start + 1e-9)); pixel < end; ++pixel) bins[i].taps.push_back({pixel, 1});
      continue;
    }
    for (int sample = 0; sample < points; ++sample) {
      const double at = from + start + (sample + 0.5) * side / points;
      if (at < -1 || at > size || pixels == 0) {
        bins[i].overhangs = true;
        continue;
      }
      const double inside = std::clamp(at, 0.0, size - 1), fraction = inside - std::floor(inside);
      const double share = fn == RegionFn::kAlignedMean ? 1 / points : 1;
      const auto low = static_cast<int64_t>(inside);
      bins[i].taps.push_back({low, (1 - fraction) * share});
      bins[i].taps.push_back({std::min(low + 1, pixels - 1), fraction * share});
    }
  }
  return bins;
}

void PoolRegions::evaluate(const Call& call) const {
  return call.in[0].dtype == DType::kFloat32 ? pool_regions<float>(*this, call) : pool_regions<double>(*this, call);
}

}  // namespace cameo
