#include "engine/executors/cpu/elementwise/blocks.h"
#include "engine/executors/cpu/simd/rows.h"
#include "engine/executors/cpu/simd/tiles.h"
#include "ops/composites/chain.h"

namespace cameo::cpu {
namespace {

// A block has this many floats. A chain's live values then fit in L1, and each link's dispatch is a small part of its
// work.
constexpr int64_t kBlockSize = 1024;
constexpr int64_t kTransposedLength = 64;

bool is_transposed(const RowWalk& walk, int view) { return walk.step(view) > 1 && walk.pitch(view) == 1; }

template <typename From, typename To>
void convert_block(const From* from, int64_t from_pitch, int64_t from_step, To* to, int64_t to_pitch, int64_t to_step,
                   int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; ++i)
      to[row * to_pitch + i * to_step] = static_cast<To>(from[row * from_pitch + i * from_step]);
  }
}

// Runs each link of a chain over a block in turn.
class ElementwiseKernel final : public Kernel {
 public:
  explicit ElementwiseKernel(const Node& node)
      : inputs_(static_cast<int>(node.inputs.size())), chain_(Chain::of(node.op, inputs_)) {
    // A register is a buffer of one block. A result takes over the register of a value that has been read for the last
    // time.
    std::vector<size_t> last_read(inputs_ + chain_.links.size());
    for (size_t i = 0; i < chain_.links.size(); ++i) {
      for (const int operand : chain_.links[i].operands) last_read[operand] = i;
    }
    std::vector<size_t> busy_until;
    for (size_t i = 0; i < chain_.links.size(); ++i) {
      const auto free = std::find_if(busy_until.begin(), busy_until.end(), [&](size_t until) { return until <= i; });
      registers_.push_back(static_cast<int>(free - busy_until.begin()));
      (free == busy_until.end() ? busy_until.emplace_back() : *free) = last_read[inputs_ + i];
    }
  }

  std::string name() const override {
    std::string name;
    for (const Chain::Link& link : chain_.links) {
      const std::string text = link.op.to_string();
      const bool is_mode = link.op.as<Unary>() || link.op.as<Binary>() || link.op.as<Activation>();
      name += (name.empty() ? "" : "+") +
              (is_mode              ? text.substr(link.op.name().size() + 1, text.size() - link.op.name().size() - 2)
               : link.op.as<Cast>() ? "cast"
                                    : "select");
    }
    return name;
  }
  Strides input_strides(int) const override { return Strides::kAny; }
  Strides output_strides() const override { return Strides::kAny; }

 private:
  void run_one(const Call& call, Team& team) const override {
    const RowWalk whole(call.in, call.out[0]);
    // A transposed input is read in squares, so that whole cache lines are used.
    int64_t most_length = std::min(whole.length(), kBlockSize);
    for (int i = 0; i < inputs_; ++i) {
      if (is_transposed(whole, i) && whole.rows_in_line() >= 4) most_length = std::min(most_length, kTransposedLength);
    }
    for_each_block(team, whole, kBlockSize / most_length, most_length,
                   [&](const RowWalk& walk, int64_t rows, int64_t column, int64_t length) {
                     run_block(call, walk, rows, column, length);
                   });
  }

  void run_block(const Call& call, const RowWalk& walk, int64_t rows, int64_t column, int64_t length) const {
    alignas(64) float memory[Chain::kMaxInputs + Chain::kMaxLinks][kBlockSize];
    Rows values[Chain::kMaxInputs + Chain::kMaxLinks];
    const auto start = [&](int view) { return walk.offset(view) + column * walk.step(view); };

    // Floats in dense rows are used where they lie. Anything else passes through a register.
    for (int i = 0; i < inputs_; ++i) {
      const View& in = call.in[i];
      const int64_t step = walk.step(i), pitch = walk.pitch(i);
      values[i] = {memory[i], length};
      if (in.dtype == DType::kBool) {
        convert_block(in.as<bool>() + start(i), pitch, step, memory[i], length, 1, rows, length);
      } else if (step == 0 || step == 1) {
        values[i] = {in.as<float>() + start(i), pitch, step == 0};
      } else if (is_transposed(walk, i)) {
        tiles_.transpose(in.as<float>() + start(i), step, memory[i], length, rows, length);
      } else {
        convert_block(in.as<float>() + start(i), pitch, step, memory[i], length, 1, rows, length);
      }
    }

    const View& out = call.out[0];
    const int64_t step = walk.step(inputs_), pitch = walk.pitch(inputs_);
    const bool writes_directly = out.dtype == DType::kFloat32 && step == 1;
    Block block{.rows = rows, .length = length};
    for (size_t i = 0; i < chain_.links.size(); ++i) {
      const Chain::Link& link = chain_.links[i];
      for (size_t k = 0; k < link.operands.size(); ++k) block.in[k] = values[link.operands[k]];
      block.out = values[inputs_ + i] = writes_directly && &link == &chain_.links.back()
                                            ? Rows{out.as<float>() + start(inputs_), pitch}
                                            : Rows{memory[inputs_ + registers_[i]], length};
      run_link(link.op, block);
    }
    if (out.dtype == DType::kBool) {
      convert_block(block.out.data, length, 1, out.as<bool>() + start(inputs_), pitch, step, rows, length);
    } else if (!writes_directly) {
      convert_block(block.out.data, length, 1, out.as<float>() + start(inputs_), pitch, step, rows, length);
    }
  }

  void run_link(const Op& op, Block& block) const {
    if (const Binary* binary = op.as<Binary>()) return simd_.binary(binary->fn, block);
    if (const Unary* unary = op.as<Unary>()) return simd_.unary(unary->fn, block);
    if (const Activation* activation = op.as<Activation>()) return simd_.activation(activation->fn, block);
    if (const Cast* cast = op.as<Cast>()) {
      static float zero = 0, one = 1;
      block.in[1] = cast->to == DType::kBool ? Rows{&one, 0, true} : block.in[0];
      block.in[2] = cast->to == DType::kBool ? Rows{&zero, 0, true} : block.in[0];
    }
    simd_.select(block);
  }

  const RowKernels& simd_ = row_kernels();
  const TileKernels& tiles_ = tile_kernels();
  int inputs_;
  Chain chain_;
  std::vector<int> registers_;  // Each link writes its result to one of these.
};

bool takes(const Node& node) {
  return node.op.is(OpClass::kElementwise) && Chain::can_hold(node.op, types_of(node.inputs), node.outputs[0]->type);
}

}  // namespace

const KernelFamily kElementwise{takes, compile_as<ElementwiseKernel>};

}  // namespace cameo::cpu
