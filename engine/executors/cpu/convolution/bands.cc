// This kernel runs several convolutions a band at a time. Each thread works down its own range of rows of the last
// image. For each band, every stage computes the rows that the next stage lacks into a small buffer, so only the rows
// at the start of a range are computed twice. To a stage's kernel, a band is just a short image.
#include "ops/composites/bands.h"

#include <cstring>

#include "engine/compiler/interface/one_thread.h"
#include "engine/executors/cpu/products/layer.h"

namespace cameo::cpu {
namespace {

// The new rows of all stages together take about this many floats.
constexpr int64_t kBandFloats = 112 << 10;

// A band is the rows [first, last) of one image of a batch.
struct Band {
  int64_t image = -1;
  int64_t first = 0;
  int64_t last = 0;

  int64_t size() const { return last - first; }
};

// Presents a band of a batch of images as a batch of one short image.
class BandView {
 public:
  BandView(const View& images, const Band& band)
      : shape_{1, band.size(), images.shape[2], images.shape[3]},
        view_{images.dtype, images.at(band.image * images.strides[0] + band.first * images.strides[1]), shape_,
              images.strides} {}
  BandView(const BandView&) = delete;

  operator const View&() const { return view_; }

 private:
  std::array<int64_t, 4> shape_;
  View view_;
};

class BandsKernel final : public Kernel {
 public:
  BandsKernel(const Node& node, WeightStore& store) : op_(*node.op.as<Bands>()), stages_(op_.stages.size()) {
    for (int number = 0; number < stages_.size(); ++number) compile_stage(node, number, store);

    Dim floats_per_row;
    for (int number = last_stage(), rows = 1; number >= 0; rows *= window_of(number--).strides[0]) {
      floats_per_row = floats_per_row + line_of(op_.stages[number].result) * rows;
    }
    band_rows_ = max(1, min(floor_div(kBandFloats, floats_per_row), op_.stages.back().result[1]));

    Dim rows = band_rows_, padded_copy;
    for (int number = last_stage(); number >= 0; --number) {
      stages_[number].buffer = scratch_size_;
      if (number < last_stage()) scratch_size_ = scratch_size_ + aligned(line_of(op_.stages[number].result) * rows);
      const Window& window = window_of(number);
      const Shape& input = number == 0 ? node.inputs[0]->type.shape : op_.stages[number - 1].result;
      rows = (rows - 1) * window.strides[0] + reach_of(window);
      if (stages_[number].kernel->scratch_bytes(1) != 0) {
        padded_copy = max(padded_copy, rows * (input[2] + window.pads_before[1] + window.pads_after[1]) * input[3]);
      }
      rows = max(1, min(rows, input[1]));  // Padding takes no room in a buffer.
    }
    padded_copy_ = scratch_size_;
    scratch_size_ = scratch_size_ + aligned(padded_copy) + kHeaderSize;
  }

  std::string name() const override {
    std::string name = "bands of ";
    for (const Stage& stage : stages_) name += (&stage == stages_.data() ? "" : ", ") + stage.kernel->name();
    return name;
  }
  Strides input_strides(int input) const override {
    int number = 0;
    while (input >= op_.weights_of(number + 1)) ++number;
    return stages_[number].kernel->input_strides(input - op_.weights_of(number) + kLayerWeights);
  }
  Strides output_strides() const override { return Strides::kRows; }
  Dim scratch_bytes(int threads) const override { return scratch_size_ * threads * sizeof(float); }

 private:
  struct Stage {
    std::unique_ptr<Kernel> kernel;
    int residual = 0;  // This is the index of its residual among the inputs, or 0 if it has none.
    Dim buffer;        // This is its buffer's offset in a thread's scratch, in floats.
  };

  // Holds the sizes of a stage for one call.
  struct Sizes {
    std::array<int64_t, 4> shape, strides;  // These describe its result as a whole image.
    std::array<int64_t, 4> pads;            // The order is top, left, bottom, right.
    int64_t buffer;
  };

  // A thread's scratch begins with the rows that each stage's buffer holds.
  using Held = std::array<Band, Bands::kMaxStages>;
  static constexpr int64_t kHeaderSize = 3 * kMaxLanes;
  static_assert(sizeof(Held) <= kHeaderSize * sizeof(float));

  static Dim line_of(const Shape& images) { return images[2] * images[3]; }
  static Dim aligned(const Dim& floats) { return cameo::ceil_div(floats, kMaxLanes) * kMaxLanes; }
  static int64_t reach_of(const Window& window) { return (window.kernel[0] - 1) * window.dilations[0] + 1; }
  int last_stage() const { return static_cast<int>(stages_.size()) - 1; }
  const Window& window_of(int number) const { return op_.stages[number].layer.conv.window; }

  // A band's padding depends on where it lies, so the stage takes its pads as four symbols of its own.
  void compile_stage(const Node& node, int number, WeightStore& store) {
    const auto pad = [](int id) { return Dim::symbol(id, 0, 0, std::numeric_limits<int32_t>::max()); };
    ConvLayer layer = op_.stages[number].layer;
    layer.conv.window.pads_before = {pad(0), pad(1)};
    layer.conv.window.pads_after = {pad(2), pad(3)};
    Value image{.type = {DType::kFloat32, {1, 1, 1, 1}}}, result{.type = {DType::kFloat32, op_.stages[number].result}};
    Node own{layer, {&image}, {&result}};
    const int first = op_.weights_of(number), end = op_.weights_of(number + 1);
    own.inputs.insert(own.inputs.end(), node.inputs.begin() + first, node.inputs.begin() + end);
    stages_[number] = {(kDepthwise.takes(own) ? kDepthwise : kConvolution).compile(own, store),
                       own.inputs.size() > kLayerResidual ? end - 1 : 0};
  }

  Sizes sizes_of(int number, Ints symbols) const {
    const Window& window = window_of(number);
    const Shape& result = op_.stages[number].result;
    const int64_t width = result[2].evaluate(symbols), channels = result[3].evaluate(symbols);
    return {{1, result[1].evaluate(symbols), width, channels},
            {0, width * channels, channels, 1},
            {window.pads_before[0].evaluate(symbols), window.pads_before[1].evaluate(symbols), 0,
             window.pads_after[1].evaluate(symbols)},
            kHeaderSize + stages_[number].buffer.evaluate(symbols)};
  }

  // Holds what one thread needs for one call.
  struct Context {
    const Call& call;
    const Sizes* sizes;
    float* scratch;
    int64_t padded_copy;

    Held& held() const { return *reinterpret_cast<Held*>(scratch); }

    // Returns a stage's buffer, whose row 0 is the first row that it holds.
    View buffer(int number) const {
      const Sizes& own = sizes[number];
      return {DType::kFloat32, reinterpret_cast<std::byte*>(scratch + own.buffer), own.shape, own.strides};
    }
  };

  void run_one(const Call& call, Team& team) const override {
    Sizes sizes[Bands::kMaxStages];
    for (int number = 0; number < stages_.size(); ++number) sizes[number] = sizes_of(number, call.symbols);
    const int64_t size = scratch_size_.evaluate(call.symbols), copy = kHeaderSize + padded_copy_.evaluate(call.symbols);
    const auto context_of = [&](int worker) {
      return Context{call, sizes, reinterpret_cast<float*>(call.scratch) + worker * size, copy};
    };
    for (int worker = 0; worker < team.size(); ++worker) context_of(worker).held() = {};

    const int64_t images = call.out[0].shape[0], height = call.out[0].shape[1];
    const int64_t wanted = team.size() > 1 ? ceil_div(4 * int64_t{team.size()}, images) : 1;
    const int64_t count = std::clamp(wanted, ceil_div(height, band_rows_.evaluate(call.symbols)), height);
    team.parallel_for(images * count, [&](int64_t piece, int worker) {
      const Band band{piece / count, height * (piece % count) / count, height * (piece % count + 1) / count};
      compute(context_of(worker), last_stage(), band, BandView(call.out[0], band));
    });
  }

  // Makes the stage's buffer begin with these rows.
  void provide(const Context& context, int number, const Band& wanted) const {
    Band& held = context.held()[number];
    const View buffer = context.buffer(number);
    const bool overlaps = held.image == wanted.image && held.first <= wanted.first && wanted.first < held.last;
    const int64_t kept = overlaps ? std::min(held.last, wanted.last) - wanted.first : 0, line = buffer.strides[1];
    if (overlaps) std::memmove(buffer.data, buffer.at((wanted.first - held.first) * line), kept * line * sizeof(float));
    held = wanted;
    compute(context, number, {wanted.image, wanted.first + kept, wanted.last},
            BandView(buffer, {0, kept, wanted.size()}));
  }

  void compute(const Context& context, int number, const Band& band, const View& out) const {
    if (out.size() == 0) return;
    const Window& window = window_of(number);
    const View source = number == 0 ? context.call.in[0] : context.buffer(number - 1);
    std::array<int64_t, 4> pads = context.sizes[number].pads;
    const int64_t top = band.first * window.strides[0] - pads[0];
    const int64_t bottom = top + (band.size() - 1) * window.strides[0] + reach_of(window);
    const auto on_image = [&](int64_t row) { return std::clamp<int64_t>(row, 0, source.shape[1]); };
    const Band read{band.image, on_image(top), on_image(bottom)};
    pads[0] = read.first - top;
    pads[2] = bottom - read.last;
    if (number > 0) provide(context, number - 1, read);

    const Stage& stage = stages_[number];
    const BandView image(source, number == 0 ? read : Band{0, 0, read.size()});
    const BandView residual(context.call.in[stage.residual], stage.residual > 0 ? band : Band{0});
    const View in[] = {image, {}, {}, {}, residual};
    const Call call{std::span(in).first(kLayerResidual + (stage.residual > 0)),
                    {&out, 1},
                    pads,
                    reinterpret_cast<std::byte*>(context.scratch + context.padded_copy)};
    std::exception_ptr stopped;
    OneThread alone;
    stage.kernel->run({&call, 1}, {&stopped, 1}, alone);
    if (stopped) std::rethrow_exception(stopped);
  }

  Bands op_;
  std::vector<Stage> stages_;
  Dim band_rows_;

  // These count floats in one thread's scratch. `padded_copy_` is where a shallow convolution copies its band with the
  // padding.
  Dim padded_copy_;
  Dim scratch_size_;
};

}  // namespace

const KernelFamily kBands{is_float32<Bands>, compile_with_weights<BandsKernel>};

}  // namespace cameo::cpu
