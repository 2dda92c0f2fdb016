// These kernels do elementwise work outside float32: indices, masks, coordinates and casts. That is a small part of any
// model, so they are plain loops in each type, shared among the threads.

#include <type_traits>

#include "engine/executors/cpu/elementwise/blocks.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/numbers.h"

namespace cameo::cpu {
namespace {

struct Row {
  std::byte* data;
  int64_t step;

  template <typename T>
  T& at(int64_t i) const {
    return reinterpret_cast<T*>(data)[i * step];
  }
};

// The inputs' rows come first, and then the output's.
using Rows = std::array<Row, 4>;
using RowFunction = void (*)(Rows rows, int64_t length);

template <typename T, auto kFunction>
void map_pairs(const Rows rows, int64_t length) {
  using Result = decltype(kFunction(T{}, T{}));
  for (int64_t i = 0; i < length; ++i) rows[2].at<Result>(i) = kFunction(rows[0].at<T>(i), rows[1].at<T>(i));
}

template <typename T>
RowFunction binary_function(BinaryFn fn) {
  switch (fn) {
    case BinaryFn::kAdd: return map_pairs<T, plus<T>>;
    case BinaryFn::kSub: return map_pairs<T, [](T a, T b) { return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b)); }>;
    case BinaryFn::kMul: return map_pairs<T, times<T>>;
    case BinaryFn::kMax: return map_pairs<T, greater_or_nan<T>>;
    case BinaryFn::kMin: return map_pairs<T, lesser_or_nan<T>>;
    case BinaryFn::kEqual: return map_pairs<T, std::equal_to<T>{}>;
    case BinaryFn::kLess: return map_pairs<T, std::less<T>{}>;
    case BinaryFn::kLessEqual: return map_pairs<T, std::less_equal<T>{}>;
    case BinaryFn::kDiv: return std::is_floating_point_v<T> ? map_pairs<T, std::divides<T>{}> : nullptr;
    default: return nullptr;
  }
}

template <typename T>
void select_row(const Rows rows, int64_t length) {
  for (int64_t i = 0; i < length; ++i) rows[3].at<T>(i) = rows[0].at<bool>(i) ? rows[1].at<T>(i) : rows[2].at<T>(i);
}

template <typename T>
RowFunction function_on(const Op& op) {
  return op.as<Select>() ? select_row<T> : binary_function<T>(op.as<Binary>()->fn);
}

RowFunction function_for(const Node& node) {
  if (!node.op.as<Binary>() && !node.op.as<Select>()) return nullptr;
  switch (node.inputs.back()->type.dtype) {
    case DType::kInt32: return function_on<int32_t>(node.op);
    case DType::kInt64: return function_on<int64_t>(node.op);
    case DType::kFloat64: return function_on<double>(node.op);
    default: return nullptr;
  }
}

class PlainLoopKernel final : public Kernel {
 public:
  explicit PlainLoopKernel(const Node& node)
      : function_(function_for(node)),
        name_(std::string(name_of(node.inputs.back()->type.dtype)) + " " +
              std::string(node.op.as<Binary>() ? name_of(node.op.as<Binary>()->fn) : "select")) {}

  std::string name() const override { return name_; }
  Strides input_strides(int) const override { return Strides::kAny; }
  Strides output_strides() const override { return Strides::kAny; }

 private:
  void run_one(const Call& call, Team& team) const override {
    constexpr int64_t kBlockSize = 4096;
    const RowWalk whole(call.in, call.out[0]);
    const int views = static_cast<int>(call.in.size()) + 1;
    const auto run_block = [&](const RowWalk& walk, int64_t count, int64_t column, int64_t length) {
      // If the rows are very short, the loop runs down the columns instead.
      const bool down = length < 8 && count > length;
      Rows rows{};
      std::array<int64_t, 4> gaps{};
      for (int v = 0; v < views; ++v) {
        const View& view = v + 1 < views ? call.in[v] : call.out[0];
        rows[v] = {view.at(walk.offset(v) + column * walk.step(v)), down ? walk.pitch(v) : walk.step(v)};
        gaps[v] = view.at(down ? walk.step(v) : walk.pitch(v)) - view.data;
      }
      for (int64_t left = down ? length : count; left > 0; --left) {
        function_(rows, down ? count : length);
        for (int v = 0; v < views; ++v) rows[v].data += gaps[v];
      }
    };
    for_each_block(team, whole, std::max<int64_t>(1, kBlockSize / whole.length()), kBlockSize, run_block);
  }

  RowFunction function_;
  std::string name_;
};

class CastKernel final : public Kernel {
 public:
  explicit CastKernel(const Node& node) : rules_(node.op.as<Cast>()->rules) {}

  std::string name() const override { return "convert"; }

 private:
  void run_one(const Call& call, Team& team) const override {
    const View &in = call.in[0], &out = call.out[0];
    parallel_ranges(team, out.size(), 1, [&](int64_t first, int64_t last) {
      convert(in.dtype, in.at(first), out.dtype, out.at(first), last - first, rules_);
    });
  }

  CastRules rules_;
};

bool is_cast_of_numbers(const Node& node) {
  return node.op.as<Cast>() && is_plain(node.inputs[0]->type.dtype) && is_plain(node.outputs[0]->type.dtype);
}

}  // namespace

const KernelFamily kPlainLoops{[](const Node& node) { return function_for(node) != nullptr; },
                               compile_as<PlainLoopKernel>};
const KernelFamily kCast{is_cast_of_numbers, compile_as<CastKernel>};

}  // namespace cameo::cpu
