// These kernels pool and convolve over up to three spatial axes. Fewer are treated as three, with the first ones of
// size 1.

#include <algorithm>

#include "products.h"
#include "source.h"

namespace cameo::gpu {
namespace {

constexpr int kAxes = 3;
using Triple = std::array<int64_t, kAxes>;

Triple as_triple(std::span<const int64_t> numbers, int64_t otherwise) {
  Triple triple{otherwise, otherwise, otherwise};
  std::ranges::copy_backward(numbers, triple.end());
  return triple;
}

struct Geometry {
  explicit Geometry(const Node& node)
      : kernel(as_triple(node.integers("kernel"), 1)),
        strides(as_triple(node.integers("strides"), 1)),
        dilations(as_triple(node.integers("dilations"), 1)) {}

  Geometry for_call(const cameo_call& call) const {
    const cameo_tensor& x = call.inputs[0];
    const size_t axes = x.rank - 2;
    Geometry bound = *this;
    bound.size = as_triple({x.shape + 1, axes}, 1);
    bound.positions = as_triple({call.outputs[0].shape + 1, axes}, 1);
    bound.before = as_triple({call.sizes, axes}, 0);
    bound.after = as_triple({call.sizes + axes, axes}, 0);
    bound.channels = x.shape[x.rank - 1];
    return bound;
  }

  int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }

  // The fields that follow kWindowFields come as `rest`.
  template <typename... Rest>
  Args args(Rest... rest) const {
    // This checks that no coordinate can overflow in a kernel.
    for (int i = 0; i < kAxes; ++i)
      as_index(size[i] + std::abs(before[i]) + std::abs(after[i]) + strides[i] + kernel[i] * dilations[i]);
    return Args(size, positions, kernel, strides, dilations, before, after, channels, taps(), rest...);
  }

  Triple kernel, strides, dilations, size{}, positions{}, before{}, after{};
  int64_t channels = 0;
};

constexpr std::string_view kWindowFields =
    "int size[3], positions[3], kernel_size[3], strides[3], dilations[3], before[3], after[3], channels, taps;";

// From the numbers of a `position` of the output and a `tap` of the window, finds the tap's `pixel` of the input.
constexpr std::string_view kFindTap = R"(
    int pixel = 0, pixels = 1, on_input = 1, on_padding = 1, rest = position, tap_rest = tap;
    for (int axis = 2; axis >= 0; --axis) {
      const int at = rest % a.positions[axis] * a.strides[axis] + tap_rest % a.kernel_size[axis] * a.dilations[axis] - a.before[axis];
      rest /= a.positions[axis];
      tap_rest /= a.kernel_size[axis];
      on_input &= at >= 0 && at < a.size[axis];
      on_padding &= at < a.size[axis] + a.after[axis];
      pixel += on_input ? at * pixels : 0;
      pixels *= a.size[axis];
    }
    pixel += rest * pixels;
)";

std::string window_text(const std::vector<Pointer>& pointers, std::string_view fields, std::string_view before_tap,
                        std::string_view after_tap) {
  return kernel_text(pointers, fmt::format("{} {}", kWindowFields, fields),
                     fmt::format("{}{}{}", before_tap, kFindTap, after_tap));
}

std::string pool_text() {
  return window_text({{"const float", "x"}, {"float", "y"}}, "int count, is_max, counts_padding;", R"(
  if (THREAD >= a.count) return;
  const int position = THREAD / a.channels, channel = THREAD % a.channels, fn = a.is_max ? MAX : SUM;
  float result = identity(fn);
  int counted = 0;
  for (int tap = 0; tap < a.taps; ++tap) {)",
                     R"(
    counted += a.counts_padding ? on_padding : on_input;
    if (on_input) result = combine(fn, result, x[pixel * a.channels + channel]);
  }
  y[THREAD] = a.is_max ? result : result / (float)counted;
)");
}

// Sums directly. This serves grouped convolutions, whose products are too small for a library.
std::string direct_text() {
  return window_text({{"const float", "x"}, {"const float", "w"}, {"float", "y"}},
                     "int count, filters, depth, filters_per_group;", R"(
  if (THREAD >= a.count) return;
  const int position = THREAD / a.filters, filter = THREAD % a.filters;
  x += filter / a.filters_per_group * a.depth;
  w += filter * a.taps * a.depth;
  float sum = 0.0f;
  for (int tap = 0; tap < a.taps; ++tap) {)",
                     R"(
    for (int c = 0; on_input && c < a.depth; ++c) sum = fma(x[pixel * a.channels + c], w[tap * a.depth + c], sum);
  }
  y[THREAD] = sum;
)");
}

// Writes each position's window as one row (im2col), so that the convolution is a matrix product.
std::string unfold_text() {
  return window_text({{"const float", "x"}, {"float", "rows"}}, "int count, first_position;", R"(
  if (THREAD >= a.count) return;
  const int item = THREAD / a.channels, position = a.first_position + item / a.taps, tap = item % a.taps;)",
                     R"(
  rows[THREAD] = on_input ? x[pixel * a.channels + THREAD % a.channels] : 0.0f;
)");
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(Gpu& gpu, const Node& node, int fn) : program_(gpu.program(pool_text())), geometry_(node), fn_(fn) {}

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor& y = call.outputs[0];
    gpu.launch(program_, size_of(y), {call.inputs[0].data, y.data},
               geometry_.for_call(call).args(size_of(y), fn_ == 0, fn_ == 2));
  }

 private:
  Program program_;
  Geometry geometry_;
  int fn_;
};

class ConvKernel final : public Kernel {
 public:
  // It unfolds `rows_at_once` rows at a time. If that is 0, it sums directly.
  ConvKernel(Gpu& gpu, const Node& node, const Epilogue& epilogue, int64_t rows_at_once)
      : program_(gpu.program(rows_at_once > 0 ? unfold_text() : direct_text())),
        geometry_(node),
        epilogue_(epilogue),
        groups_(node.integer("groups")),
        rows_at_once_(rows_at_once),
        precision_(node.precision) {
    epilogue_.compile(gpu);
  }

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    enqueue_sums(gpu, call, geometry_.for_call(call));
    epilogue_.enqueue(gpu, call);
  }

 private:
  void enqueue_sums(Gpu& gpu, const cameo_call& call, const Geometry& g) const {
    const cameo_tensor &x = call.inputs[0], &w = call.inputs[1], &y = call.outputs[0];
    const int64_t filters = w.shape[0], positions = size_of(y) / filters, depth = g.taps() * g.channels;
    const auto multiply_rows = [&](void* rows, int64_t first, int64_t count) {
      gpu.driver().multiply({1,
                             count,
                             filters,
                             depth,
                             {rows, depth},
                             {w.data, depth, 0, true},
                             {advanced(y.data, first * filters), filters},
                             precision_});
    };
    const bool is_pointwise =
        g.taps() == 1 && g.strides == Triple{1, 1, 1} && g.before == Triple{} && g.after == Triple{};
    if (rows_at_once_ > 0 && is_pointwise) return multiply_rows(x.data, 0, positions);
    if (convolve_by_library(gpu, call, g)) return;
    if (rows_at_once_ == 0) {
      return gpu.launch(program_, size_of(y), {x.data, w.data, y.data},
                        g.args(size_of(y), filters, g.channels / groups_, filters / groups_));
    }
    for (int64_t first = 0; first < positions; first += rows_at_once_) {
      const int64_t count = std::min(rows_at_once_, positions - first);
      gpu.launch(program_, count * depth, {x.data, call.scratch}, g.args(count * depth, first));
      multiply_rows(call.scratch, first, count);
    }
  }

  bool convolve_by_library(Gpu& gpu, const cameo_call& call, const Geometry& g) const {
    const cameo_tensor &x = call.inputs[0], &w = call.inputs[1];
    if (x.rank > 4 || size_of(x) == 0 || g.before != g.after || std::ranges::min(g.before) < 0) return false;
    const auto pair = [&](const Triple& triple) { return Convolution::Pair{as_index(triple[1]), as_index(triple[2])}; };
    return gpu.driver().convolve(
        {{as_index(x.shape[0]), as_index(g.channels), as_index(w.shape[0]), as_index(groups_), pair(g.size),
          pair(g.kernel), pair(g.strides), pair(g.dilations), pair(g.before), pair(g.positions), precision_},
         x.data,
         w.data,
         call.outputs[0].data});
  }

  Program program_;
  Geometry geometry_;
  Epilogue epilogue_;
  int64_t groups_;
  int64_t rows_at_once_;
  cameo_precision precision_;
};

}  // namespace

Bid pool(const Node& node) {
  node.require_floats();
  node.require_rank_at_most(kAxes + 2);
  return {compile_as<PoolKernel>(node, node.choice("function", {"max", "mean", "padded_mean"}))};
}

Bid conv(const Node& node) {
  node.require_floats();
  node.require_rank_at_most(kAxes + 2);
  const cameo_value &w = node.inputs[1], &y = node.outputs[0];
  const cameo_size row_bytes = node.product(std::span(w.shape + 1, w.rank - 1)) * static_cast<int64_t>(sizeof(float));
  if (node.integer("groups") > 1 || row_bytes == 0) return {compile_as<ConvKernel>(node, Epilogue(node), 0)};

  // This is enough to fill a GPU. It is no larger, since unfolding makes an input many times its size.
  constexpr int64_t kUnfoldedBytes = int64_t{32} << 20;
  const int64_t rows_at_once = std::max<int64_t>(1, kUnfoldedBytes / row_bytes);
  const cameo_size rows = node.size(node.product(std::span(y.shape, y.rank - 1)), CAMEO_MIN, rows_at_once);
  return {compile_as<ConvKernel>(node, Epilogue(node), rows_at_once), false,
          node.size(rows, CAMEO_MULTIPLY, row_bytes)};
}

}  // namespace cameo::gpu
