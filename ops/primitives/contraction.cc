#include "ops/primitives/contraction.h"

#include <algorithm>
#include <limits>

#include "ops/fail.h"
#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

template <typename T>
T dot(const View& a, int64_t a_offset, int64_t a_step, const View& b, int64_t b_offset, int64_t b_step,
      int64_t length) {
  T sum = 0;
  for (int64_t first = 0; first < length; first += kBlock) {
    T x[kBlock], y[kBlock];
    const int64_t count = std::min(kBlock, length - first);
    checkpoint(3 * count);
    load(a, a_offset + first * a_step, a_step, count, dtype_of<T>(), x);
    load(b, b_offset + first * b_step, b_step, count, dtype_of<T>(), y);
    for (int64_t i = 0; i < count; ++i) sum = plus(sum, times(x[i], y[i]));
  }
  return sum;
}

// Returns the offset, within an operand, of the matrix that belongs to `index` on the output's leading axes.
int64_t matrix_offset(const View& view, const PerAxis& index, int output_rank) {
  int64_t offset = 0;
  for (int axis = 0; axis < view.rank() - 2; ++axis) {
    if (view.shape[axis] != 1) offset += index[axis + output_rank - view.rank()] * view.strides[axis];
  }
  return offset;
}

// A tap is one position of a window's kernel.
struct Tap {
  int64_t number = 0;  // This is its index in the kernel, in row-major order.
  int64_t offset = 0;  // This is the offset of its pixel in the input.
  bool on_input = true;
  bool on_input_or_padding = true;
};

// Visits the taps of the window for the output element at `index`.
template <typename Visit>
void for_each_tap(const Window& window, const Call& call, const PerAxis& index, Visit visit) {
  const View& x = call.in[0];
  PerAxis position{};
  int64_t number = 0;
  do {
    Tap tap{number++, index[0] * x.strides[0]};
    for (int i = 0; i < window.rank(); ++i) {
      const int64_t at = index[i + 1] * window.strides[i] + position[i] * window.dilations[i] -
                         window.pads_before[i].evaluate(call.symbols);
      tap.offset += at * x.strides[i + 1];
      tap.on_input &= at >= 0 && at < x.shape[i + 1];
      tap.on_input_or_padding &= at < x.shape[i + 1] + window.pads_after[i].evaluate(call.symbols);
    }
    visit(tap);
  } while (next_index(position, window.kernel));
}

// Fills a dense output with `element(index)`.
template <typename Element>
void fill(const View& out, Element element) {
  PerAxis index{};
  int64_t offset = 0;
  do {
    store(out, offset++, element(index));
  } while (next_index(index, out.shape));
}

}  // namespace

Types MatMul::infer(const Types& in, Symbols& symbols) const {
  const Shape &a = in[0].shape, &b = in[1].shape;
  expect(in[0].dtype == in[1].dtype && is_plain(in[0].dtype) && a.size() >= 2 && b.size() >= 2,
         "cannot multiply {} by {}", to_string(in[0]), to_string(in[1]));
  symbols.require(is_equal(a.back(), b[b.size() - 2]), "cannot multiply the matrices {} and {}", {a, b});
  Shape shape = symbols.broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return {{in[0].dtype, shape}};
}

void MatMul::evaluate(const Call& call) const {
  const View &a = call.in[0], &b = call.in[1], &out = call.out[0];
  const int rank = out.rank();
  const Ints a_strides = a.strides.last(2), b_strides = b.strides.last(2), out_strides = out.strides.last(2);
  with_wide_type(out.dtype, [&]<typename T>(T) {
    PerAxis index{};
    do {
      const int64_t row = index[rank - 2], column = index[rank - 1];
      store(out, matrix_offset(out, index, rank) + row * out_strides[0] + column * out_strides[1],
            dot<T>(a, matrix_offset(a, index, rank) + row * a_strides[0], a_strides[1], b,
                   matrix_offset(b, index, rank) + column * b_strides[1], b_strides[0], a.shape.back()));
    } while (next_index(index, out.shape));
  });
}

bool Window::may_crop() const {
  const auto may_be_negative = [](const Dim& pad) { return pad.lowest() < 0; };
  return std::ranges::any_of(pads_before, may_be_negative) || std::ranges::any_of(pads_after, may_be_negative);
}

Shape Window::slide_over(const Shape& input, Symbols& symbols) const {
  // Past this, the arithmetic on positions could overflow.
  constexpr int64_t kLargest = int64_t{1} << 30;
  const size_t axes = kernel.size();
  expect(axes > 0 && input.size() == axes + 2 && strides.size() == axes && dilations.size() == axes &&
             pads_before.size() == axes && pads_after.size() == axes,
         "the kernel, strides, dilations and pads {} do not fit an input of rank {}", describe(*this), input.size());
  element_count(kernel);
  Shape output = input;
  for (size_t i = 0; i < axes; ++i) {
    const auto [least, most] = std::minmax({kernel[i], strides[i], dilations[i]});
    expect(least >= 1 && most <= kLargest, "kernel sizes, strides and dilations must lie between 1 and {}", kLargest);
    const Dim slack = input[i + 1] + pads_before[i] + pads_after[i] - (kernel[i] - 1) * dilations[i] - 1;
    Dim count = floor_div(slack, strides[i]) + 1;
    if (ceil_mode) count = min(ceil_div(slack, strides[i]) + 1, ceil_div(input[i + 1] + pads_before[i], strides[i]));
    symbols.require(is_at_most(0, count), "the window {} is larger than the padded input, whose spatial size is {}",
                    {to_shape(kernel), Shape(input.begin() + 1, input.end() - 1)});
    output[i + 1] = count;
  }
  return output;
}

Types Conv::infer(const Types& in, Symbols& symbols) const {
  const Shape& weights = in[1].shape;
  Shape shape = window.slide_over(in[0].shape, symbols);
  expect(in[0].dtype == in[1].dtype && is_plain(in[0].dtype) && in[0].rank() == in[1].rank() && groups >= 1,
         "cannot convolve {} with {} in {} groups", to_string(in[0]), to_string(in[1]), groups);
  for (int i = 0; i < window.rank(); ++i) {
    symbols.require(is_equal(weights[i + 2], window.kernel[i]), "the weights {} do not have the kernel size {}",
                    {weights, to_shape(window.kernel)});
  }
  symbols.require(is_equal(shape.back(), weights[1] * groups) * is_equal(floor_mod(weights[0], groups), 0),
                  "the input's channels {} do not fit the weights {} in {} groups",
                  {{shape.back()}, weights, {groups}});
  shape.back() = weights[0];
  return {{in[0].dtype, shape}};
}

void Conv::evaluate(const Call& call) const {
  const View &x = call.in[0], &weights = call.in[1];
  const int64_t depth = weights.shape[1], taps = weights.size(2, weights.rank());
  with_wide_type(x.dtype, [&]<typename T>(T) {
    fill(call.out[0], [&](const PerAxis& index) {
      const int64_t filter = index[x.rank() - 1], group = filter / (weights.shape[0] / groups);
      T sum = 0;
      if (depth == 0) return sum;  // Empty weights can claim any number of taps.
      for_each_tap(window, call, index, [&](const Tap& tap) {
        if (!tap.on_input) return;
        sum = plus(sum,
                   dot<T>(x, tap.offset + group * depth, 1, weights, filter * depth * taps + tap.number, taps, depth));
      });
      return sum;
    });
  });
}

Types Pool::infer(const Types& in, Symbols& symbols) const {
  expect(is_plain(in[0].dtype), "cannot pool {}", name_of(in[0].dtype));
  const Shape shape = window.slide_over(in[0].shape, symbols);
  // Taps in the padding take time too, so a very large window must fit inside the input.
  for (int i = 0; i < window.rank() && element_count(window.kernel) > 1 << 16; ++i) {
    symbols.require(
        is_at_most(window.kernel[i], in[0].shape[i + 1]),
        "the window {} is past the limit of 65536 taps, which applies because it is larger than the input {}",
        {to_shape(window.kernel), in[0].shape});
  }
  return {{in[0].dtype, shape}};
}

void Pool::evaluate(const Call& call) const {
  const View& x = call.in[0];
  fill(call.out[0], [&](const PerAxis& index) {
    double result = fn == PoolFn::kMax ? -std::numeric_limits<double>::infinity() : 0, count = 0;
    for_each_tap(window, call, index, [&](const Tap& tap) {
      count += fn == PoolFn::kPaddedMean ? tap.on_input_or_padding : tap.on_input;
      if (!tap.on_input) return;
      const double value = load<double>(x, tap.offset + index[x.rank() - 1]);
      result = fn == PoolFn::kMax ? greater_or_nan(result, value) : result + value;
    });
    return fn == PoolFn::kMax ? result : result / count;
  });
}

}  // namespace cameo
