#include "ops/primitives/movement.h"

#include <cstring>

#include "engine/executors/cpu/elementwise/blocks.h"
#include "engine/executors/cpu/simd/tiles.h"

namespace cameo::cpu {
namespace {

// Runs both Copy and Concat.
class CopyKernel final : public Kernel {
 public:
  explicit CopyKernel(const Node& node)
      : concat_(node.op.as<Concat>() ? std::optional(*node.op.as<Concat>()) : std::nullopt) {}

  std::string name() const override { return concat_ ? "concat" : "copy"; }
  Strides input_strides(int) const override { return Strides::kAny; }
  Strides output_strides() const override { return Strides::kAny; }

 private:
  void run_one(const Call& call, Team& team) const override {
    if (!concat_) return copy_view(call.in[0], call.out[0], team);
    concat_->for_each_part(call, [&](const View& from, const View& to) { copy_view(from, to, team); });
  }

  void copy_view(const View& from, const View& to, Team& team) const {
    constexpr int64_t kBlockSize = 4096, kTransposedSide = 64;
    const RowWalk whole({&from, 1}, to);
    const bool transposes = from.dtype == DType::kFloat32 && whole.rows() > 1 && whole.step(0) > 1 &&
                            whole.pitch(0) == 1 && whole.step(1) == 1;
    const int64_t most_length = std::min(whole.length(), transposes ? kTransposedSide : kBlockSize);
    for_each_block(team, whole, kBlockSize / most_length, most_length,
                   [&](const RowWalk& walk, int64_t rows, int64_t column, int64_t length) {
                     const int64_t source = walk.offset(0) + column * walk.step(0),
                                   target = walk.offset(1) + column * walk.step(1);
                     if (transposes) {
                       return simd_.transpose(from.as<float>() + source, walk.step(0), to.as<float>() + target,
                                              walk.pitch(1), rows, length);
                     }
                     // If the rows are very short, the copy runs down the columns instead.
                     const bool down = length < 8 && rows > length;
                     for (int64_t i = 0; i < (down ? length : rows); ++i) {
                       const auto between = [&](int view) { return down ? walk.step(view) : walk.pitch(view); };
                       const auto within = [&](int view) { return down ? walk.pitch(view) : walk.step(view); };
                       copy_elements(to.dtype, from.at(source + i * between(0)), within(0),
                                     to.at(target + i * between(1)), within(1), down ? rows : length);
                     }
                   });
  }

  const TileKernels& simd_ = tile_kernels();
  std::optional<Concat> concat_;
};

bool is_plain_copy(const Node& node) {
  return (node.op.as<Copy>() || node.op.as<Concat>()) && is_plain(node.outputs[0]->type.dtype);
}

class GatherKernel final : public Kernel {
 public:
  explicit GatherKernel(const Node& node) : axis_(node.op.as<Gather>()->axis) {}

  std::string name() const override { return "gather"; }

 private:
  void run_one(const Call& call, Team& team) const override {
    const View &data = call.in[0], &out = call.out[0];
    const std::span<const int64_t> indices(call.in[1].as<int64_t>(), call.in[1].size());
    const int64_t length = data.shape[axis_], inner = data.size(axis_ + 1, data.rank()), count = std::ssize(indices);
    for (const int64_t index : indices) checked_index(index, length);

    const int64_t bytes = inner * static_cast<int64_t>(size_of(data.dtype));
    parallel_ranges(team, data.size(0, axis_) * count, inner, [&](int64_t first, int64_t last) {
      const std::byte* from = data.data + first / count * length * bytes;
      for (int64_t item = first, i = first % count; item < last; ++item) {
        const std::byte* source = from + (indices[i] < 0 ? indices[i] + length : indices[i]) * bytes;
        // With a constant size, the copy of one float is inlined. A call would cost more than the copy.
        bytes == sizeof(float) ? std::memcpy(out.data + item * bytes, source, sizeof(float))
                               : std::memcpy(out.data + item * bytes, source, bytes);
        if (++i < count) continue;
        i = 0;
        from += length * bytes;
      }
    });
  }

  int axis_;
};

bool is_plain_gather(const Node& node) { return node.op.as<Gather>() && is_plain(node.outputs[0]->type.dtype); }

}  // namespace

const KernelFamily kCopy{is_plain_copy, compile_as<CopyKernel>};
const KernelFamily kGather{is_plain_gather, compile_as<GatherKernel>};

}  // namespace cameo::cpu
