#include "engine/executors/cpu/products/gemm.h"

#include <unistd.h>

namespace cameo::cpu {
namespace {

// The depth of a product is cut into slabs. A tile's rows of one slab stay in L1 while they are multiplied by a group
// of panels. The group's weights for that slab, and the prefetched ones for the next, stay in L2 while they are
// multiplied by a block of rows.
constexpr int64_t kSlabDepth = 384;
constexpr int kSlabTaps = 32;

int64_t group_bytes() {
  static const int64_t bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 4, 128 << 10, 256 << 10);
  return bytes;
}

// This many multiply-adds take about 2 us. Less work is not worth handing to another thread.
constexpr int64_t kLeastWork = 1 << 17;

// Weights this small are not worth fetching ahead.
constexpr int64_t kFewWeightBytes = 64 << 10;

// The second part of an epilogue waits for this many results, which are then still in L1.
constexpr int64_t kResultsPerEpilogue = 1024;

// Prefetches the rows that a later tile will read or write, spread over `turns` turns of the inner loop. Rows with wide
// gaps between them are not prefetched.
class RowsAhead {
 public:
  RowsAhead(const float* const* rows, int64_t pitch, int64_t used, int64_t turns)
      : rows_(rows),
        lead_(2 * kTileRows * pitch),
        step_(pitch > 2 * used ? 0
                               : std::min(kCacheLine, ceil_div(kTileRows * pitch * int64_t{sizeof(float)}, turns))) {}

  int64_t step() const { return step_; }
  Stream after(int64_t row) const { return {reinterpret_cast<const std::byte*>(rows_[row] + lead_), step_}; }

 private:
  const float* const* rows_;
  int64_t lead_;
  int64_t step_;
};

bool can_use_bf16x2(const WeightLayout& layout, size_t taps) {
  return layout.groups == 1 && layout.depth() / taps % 2 == 0;
}

}  // namespace

GemmKernel::GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, Bf16Weights bf16_weights,
                       WeightStore& store)
    : LayerKernel(node),
      weights_(pack_weights(*node.inputs[kLayerWeights]->constant, layout,
                            can_use_bf16x2(layout, taps.size()) ? bf16_weights : Bf16Weights::kNever, simd_, store)),
      operands_(!weights_->is_bf16x2                           ? Operands::kFloats
                : store.may_round() && simd_.multiplies_bf16x2 ? Operands::kBf16x2
                                                               : Operands::kFloatsByBf16x2),
      taps_(std::move(taps)),
      terms_per_tap_(layout.depth() / static_cast<int64_t>(taps_.size())),
      zeros_(terms_per_tap_ * layout.groups) {
  const int count = static_cast<int>(taps_.size());
  const int64_t fitting_taps = std::clamp<int64_t>(kSlabDepth / terms_per_tap_, 1, kSlabTaps);
  const int most_taps = static_cast<int>(ceil_div(count, ceil_div(count, fitting_taps)));
  const int64_t most_terms = round_up(ceil_div(terms_per_tap_, ceil_div(terms_per_tap_, kSlabDepth)), kMaxLanes);
  for (int tap = 0; tap < count; tap += most_taps) {
    for (int64_t term = 0; term < terms_per_tap_; term += most_terms) {
      slabs_.push_back({tap, std::min(most_taps, count - tap), term, std::min(most_terms, terms_per_tap_ - term)});
    }
  }
}

int64_t GemmKernel::count_rows(std::span<const Call> calls) {
  int64_t rows = 0;
  for (const Call& call : calls) rows += row_count(call);
  return rows;
}

void GemmKernel::locate_rows(std::span<const Call> calls, int64_t first, int64_t last, RowBlock& block) const {
  for (auto call = calls.begin(); last > 0; ++call) {
    const int64_t own = row_count(*call), taken = std::min(own, last) - first;
    if (taken > 0) block.add(windows_of(*call), first, taken);
    first = std::max<int64_t>(0, first - own);
    last -= own;
  }
}

void GemmKernel::run(std::span<const Call> calls, std::span<std::exception_ptr>, Team& team) const {
  const bool skips_zeros = operands_ == Operands::kFloats && relative_cost(calls) < 1;
  skips_zeros ? run_sparse(calls, team) : run_dense(calls, team);
}

void GemmKernel::run_dense(std::span<const Call> calls, Team& team) const {
  const int64_t rows = count_rows(calls);
  const std::span<const PackedWeights::Panel> panels = weights_->panels;
  const auto panel_count = static_cast<int64_t>(panels.size());
  const int64_t panel_work = weights_->layout.depth() * panels[0].pitch;

  // A piece of work is a block of rows times a group of panels. There should be a few for each thread.
  const int64_t wanted = team.size() > 1 ? 4 * team.size() : 1;
  const int64_t tiles = ceil_div(rows, kTileRows);
  const int64_t slab_bytes = slabs_[0].taps * slabs_[0].terms * panels[0].pitch * (weights_->is_bf16x2 ? 2 : 4);
  // A single tile is bound by reading its weights, which is quickest in the order in which they lie in memory.
  int64_t groups = tiles == 1 ? panel_count : ceil_div(panel_count, std::max<int64_t>(1, group_bytes() / slab_bytes));
  int64_t blocks = std::max(ceil_div(rows, RowBlock::kMaxRows), std::min(ceil_div(wanted, groups), tiles / 4));
  if (blocks > 1) blocks = std::min(tiles, round_up(blocks, std::min<int64_t>(team.size(), 4)));
  const int64_t least_panels = ceil_div(kLeastWork, panel_work * std::max<int64_t>(kTileRows, rows / blocks));
  groups = std::max(groups, ceil_div(wanted, blocks));
  if (blocks == 1) groups = round_up(groups, team.size());
  groups = std::min(groups, ceil_div(panel_count, least_panels));

  const int64_t weight_bytes = weights_->words() * int64_t{sizeof(float)};
  const bool has_weights = weight_bytes <= (rows > 2 * RowBlock::kMaxRows ? 2 * group_bytes() : kFewWeightBytes);
  team.parallel_for(blocks * groups, [&](int64_t piece, int) {
    const int64_t number = piece / groups, group = piece % groups, first_panel = panel_count * group / groups;
    RowBlock block;
    locate_rows(calls, tiles * number / blocks * kTileRows, std::min(rows, tiles * (number + 1) / blocks * kTileRows),
                block);
    multiply_block(block, panels.subspan(first_panel, panel_count * (group + 1) / groups - first_panel),
                   has_weights && tiles > 1);
  });
}

// While it multiplies, this prefetches the weights that are needed next. If `has_weights` says that the cache holds
// them already, it prefetches the rows instead.
void GemmKernel::multiply_block(const RowBlock& block, std::span<const PackedWeights::Panel> panels,
                                bool has_weights) const {
  const float* a[kSlabTaps * RowBlock::kMaxRows];
  constexpr int64_t kBf16x2Pitch = kSlabDepth / 2 + kMaxLanes;
  alignas(kCacheLine) float bf16x2[kTileRows * kBf16x2Pitch];
  const float* rounded_rows[kTileRows];
  for (int i = 0; i < kTileRows; ++i) rounded_rows[i] = bf16x2 + i * kBf16x2Pitch;
  const int64_t count = block.size(), tiles = ceil_div(count, kTileRows);
  const int64_t first_column = panels[0].column, columns = panels.back().column + panels.back().columns - first_column;
  const int64_t to_next_group = panels.back().offset + panels.back().pitch * weights_->rows() - panels[0].offset;
  const int64_t weights_step = ceil_div(panels[0].pitch * int64_t{sizeof(float)}, tiles);
  const bool rounds = operands_ == Operands::kBf16x2;
  const LayerResults& results = block.first_results();
  Tile tile{.a_pitch = count, .operands = operands_};

  int64_t k = 0;
  for (const Slab& slab : slabs_) {
    checkpoint(count * columns);
    const bool is_last = &slab == &slabs_.back();
    const int64_t depth = slab.taps * slab.terms >> weights_->is_bf16x2;
    tile.runs = rounds ? 1 : slab.taps;
    tile.depth = depth / tile.runs;
    tile.resumes = k > 0;
    tile.epilogue = is_last ? &epilogue() : nullptr;
    for (int run = 0; run < slab.taps; ++run) {
      block.point_at(taps_[slab.first_tap + run], slab.first_term, zeros_.data(), a + run * count);
    }

    const int64_t turns = tile.runs * (tile.depth / rows_per_turn(operands_));
    const int64_t all_turns = std::max<int64_t>(1, turns * std::ssize(panels));
    const RowsAhead inputs(a + (slab.taps - 1) * count, block.input_pitch(), slab.taps * slab.terms, all_turns);
    const RowsAhead outputs(block.out(), results.out_pitch, k == 0 ? columns : 0, all_turns);
    const RowsAhead residuals(block.residual(), results.residual_pitch, is_last ? columns : 0, all_turns);
    const RowsAhead& reads = residuals.step() > inputs.step() ? residuals : inputs;

    for (int64_t done = 0, finished = 0, number = 0; number < tiles; ++number) {
      tile.rows = tile_height(count - done, tiles - number);
      tile.a = a + done;
      tile.c = block.out() + done;
      tile.residual = block.residual() + done;
      tile.ahead = {reads.after(done), (has_weights || residuals.step() == 0 ? outputs : residuals).after(done)};
      if (rounds) {
        for (int run = 0; run < slab.taps; ++run) {
          simd_.round_to_bf16x2(tile.a + run * count, tile.rows, slab.terms, bf16x2 + run * slab.terms / 2,
                                kBf16x2Pitch);
        }
        tile.a = rounded_rows;
      }
      for (const PackedWeights::Panel& panel : panels) {
        tile.a_offset = panel.first_channel;
        tile.b = weights_->start(panel) + k * panel.pitch;
        tile.b_pitch = panel.pitch;
        tile.column = panel.column;
        tile.columns = panel.columns;
        if (!has_weights) {
          // Each tile fetches its share of the panel's next slab, or else of the next group's first.
          const float* next = weights_->start(panel) + (is_last ? to_next_group : (k + depth) * panel.pitch);
          tile.fetch(reinterpret_cast<const std::byte*>(next) + number * depth * weights_step, weights_step);
        }
        simd_.multiply(tile);
        for (Stream& stream : tile.ahead) stream.at += turns * stream.step;
      }
      done += tile.rows;
      if (is_last && epilogue().has_second_part() &&
          (done == count || (done - finished) * columns >= kResultsPerEpilogue)) {
        simd_.epilogue_of_rows(block.out() + finished, block.residual() + finished, static_cast<int>(done - finished),
                               epilogue(), first_column, columns);
        finished = done;
      }
    }
    k += depth;
  }
}

}  // namespace cameo::cpu
