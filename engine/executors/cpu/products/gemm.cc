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

// A few tiles need their weights about as fast as memory delivers them. They go through one panel in slabs of this many
// words, which stay in L1, so that reading from L2 does not compete with the prefetches.
constexpr int64_t kThinSlabWords = 6 << 10;
constexpr int64_t kLeastStreamingTiles = 3, kMostStreamingTiles = 7;

// From this many tiles on, it is quicker to widen 16-bit weights once than in every tile.
constexpr int64_t kLeastTilesToWiden = 8;

// A shorter tile has too few turns to prefetch in. Its rows are short too, which suits the hardware prefetcher.
constexpr int64_t kLeastTurnsToPrefetch = 8;

// Lists the rows that the tiles of one group of panels prefetch. Each tile fetches the part of an entry that lies at
// its own columns, so together they fetch as much of it as the group is wide.
class RowsAhead {
 public:
  RowsAhead(int64_t first_column, int64_t width) : first_column_(first_column), width_(width) {}

  // Adds `length` floats of each row, from `offset` on.
  void add(const float* const* rows, int count, int64_t offset, int64_t length) {
    for (int64_t at = 0; at < length; at += width_) {
      for (int i = 0; i < count && size_ < std::size(entries_); ++i)
        entries_[size_++] = rows[i] + offset + at - first_column_;
    }
  }
  void clear() { size_ = 0; }
  std::span<const float* const> entries() const { return {entries_, size_}; }

 private:
  int64_t first_column_;
  int64_t width_;
  size_t size_ = 0;
  const float* entries_[8 * kMaxTileRows];
};

bool can_halve(const WeightLayout& layout, size_t taps) { return layout.groups == 1 && layout.depth() / taps % 2 == 0; }

}  // namespace

GemmKernel::GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, Halving halving,
                       WeightStore& store)
    : LayerKernel(node),
      weights_(pack_weights(*node.inputs[kLayerWeights]->constant, layout,
                            can_halve(layout, taps.size()) ? halving : Halving::kNever, simd_, store)),
      operands_(weights_->storage == Storage::kFloats          ? Operands::kFloats
                : weights_->storage == Storage::kFloat16       ? Operands::kFloatsByFloat16
                : store.may_round() && simd_.multiplies_bf16x2 ? Operands::kBf16x2
                                                               : Operands::kFloatsByBf16x2),
      taps_(std::move(taps)),
      terms_per_tap_(layout.depth() / static_cast<int64_t>(taps_.size())),
      slabs_(slabs_of(kSlabDepth)),
      thin_slabs_(slabs_of(std::min(kSlabDepth, kThinSlabWords / simd_.panel_width << weights_->is_halved()))),
      zeros_(terms_per_tap_ * layout.groups) {}

std::vector<GemmKernel::Slab> GemmKernel::slabs_of(int64_t depth) const {
  std::vector<Slab> slabs;
  const int count = static_cast<int>(taps_.size());
  const int64_t fitting_taps = std::clamp<int64_t>(depth / terms_per_tap_, 1, kSlabTaps);
  const int most_taps = static_cast<int>(ceil_div(count, ceil_div(count, fitting_taps)));
  const int64_t most_terms = round_up(ceil_div(terms_per_tap_, ceil_div(terms_per_tap_, depth)), kMaxLanes);
  for (int tap = 0; tap < count; tap += most_taps) {
    for (int64_t term = 0; term < terms_per_tap_; term += most_terms) {
      slabs.push_back({tap, std::min(most_taps, count - tap), term, std::min(most_terms, terms_per_tap_ - term)});
    }
  }
  return slabs;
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

Dim GemmKernel::scratch_bytes(int threads) const { return widens_weights(operands_) ? threads * group_bytes() : 0; }

void GemmKernel::run_dense(std::span<const Call> calls, Team& team) const {
  const int64_t rows = count_rows(calls);
  const std::span<const PackedWeights::Panel> panels = weights_->panels;
  const WeightLayout& layout = weights_->layout;
  const auto panel_count = static_cast<int64_t>(panels.size());
  const int64_t panel_work = layout.depth() * panels[0].pitch, tiles = simd_.tiles_for(rows);
  const bool widens = widens_weights(operands_) && tiles >= kLeastTilesToWiden;

  const int64_t weight_bytes = weights_->words() * int64_t{sizeof(float)};
  const bool has_weights = weight_bytes <= (rows > 2 * RowBlock::kMaxRows ? 2 * group_bytes() : kFewWeightBytes);
  // Other slabs would change the bits of a paired panel.
  const bool streams = !has_weights && tiles >= kLeastStreamingTiles && tiles <= kMostStreamingTiles &&
                       !weights_->is_paired() && operands_ != Operands::kBf16x2;

  // A piece of work is a block of rows times a group of panels. There should be a few for each thread.
  const int64_t wanted = team.size() > 1 ? 4 * team.size() : 1;
  const int64_t slab_bytes =
      slabs_[0].taps * slabs_[0].terms * panels[0].pitch * (weights_->is_halved() && !widens ? 2 : 4);
  // A single tile is bound by reading its weights, which is quickest in the order in which they lie in memory.
  int64_t groups = tiles == 1 || streams ? panel_count : ceil_div(panel_count, group_bytes() / slab_bytes);
  int64_t blocks =
      std::max(ceil_div(tiles, RowBlock::kMaxRows / simd_.rows), std::min(ceil_div(wanted, groups), tiles / 4));
  if (blocks > 1) blocks = std::min(tiles, round_up(blocks, std::min<int64_t>(team.size(), 4)));
  const int64_t least_panels = ceil_div(kLeastWork, panel_work * std::max<int64_t>(simd_.rows, rows / blocks));
  groups = std::max(groups, ceil_div(wanted, blocks));
  if (blocks == 1) groups = round_up(groups, team.size());
  groups = std::min(groups, ceil_div(panel_count, least_panels));

  const int64_t row_bytes = (layout.channels * layout.groups + layout.columns) * int64_t{sizeof(float)};
  team.parallel_for(blocks * groups, [&](int64_t piece, int worker) {
    const int64_t number = piece / groups, group = piece % groups, first_panel = panel_count * group / groups;
    RowBlock block;
    locate_rows(calls, tiles * number / blocks * simd_.rows, std::min(rows, tiles * (number + 1) / blocks * simd_.rows),
                block);
    const auto own = panels.subspan(first_panel, panel_count * (group + 1) / groups - first_panel);
    const bool has_room = std::ssize(own) * slab_bytes <= group_bytes();
    multiply_block(block, own,
                   {.has_weights = has_weights && tiles > 1,
                    .has_rows = rows * row_bytes <= group_bytes() || streams,
                    .streams = streams,
                    .widened = widens && has_room ? reinterpret_cast<float*>(calls[0].scratch + worker * group_bytes())
                                                  : nullptr});
  });
}

// While it multiplies, this prefetches the weights of the next slab and the rows of the next tile.
void GemmKernel::multiply_block(const RowBlock& block, std::span<const PackedWeights::Panel> panels,
                                const Blocking& blocking) const {
  const float* a[kSlabTaps * RowBlock::kMaxRows];
  constexpr int64_t kBf16x2Pitch = kSlabDepth / 2 + kMaxLanes;
  alignas(kCacheLine) float bf16x2[kMaxTileRows * kBf16x2Pitch];
  const float* rounded_rows[kMaxTileRows];
  for (int i = 0; i < kMaxTileRows; ++i) rounded_rows[i] = bf16x2 + i * kBf16x2Pitch;
  const int64_t count = block.size(), tiles = simd_.tiles_for(count);
  const int64_t first_column = panels[0].column, columns = panels.back().column + panels.back().columns - first_column;
  const int64_t to_next_group = panels.back().offset + panels.back().pitch * weights_->rows() - panels[0].offset;
  const bool rounds = operands_ == Operands::kBf16x2, widens = blocking.widened != nullptr;
  const int64_t weights_step = ceil_div(panels[0].pitch * int64_t{sizeof(float)} >> widens, tiles);
  const Operands operands = widens ? Operands::kFloats : operands_;
  Tile tile{.a_pitch = count};
  RowsAhead rows_ahead(first_column, std::ssize(panels) * simd_.panel_width);

  int64_t k = 0;
  const std::vector<Slab>& slabs = blocking.streams ? thin_slabs_ : slabs_;
  for (const Slab& slab : slabs) {
    checkpoint(count * columns);
    const bool is_last = &slab == &slabs.back();
    const int64_t stored_rows = slab.taps * slab.terms >> weights_->is_halved(), depth = stored_rows << widens;
    tile.runs = rounds ? 1 : slab.taps;
    tile.depth = depth / tile.runs;
    tile.resumes = k > 0;
    tile.epilogue = is_last ? &epilogue() : nullptr;
    for (int run = 0; run < slab.taps; ++run) {
      block.point_at(taps_[slab.first_tap + run], slab.first_term, zeros_.data(), a + run * count);
    }
    const auto widened = [&](const PackedWeights::Panel& panel) {
      return blocking.widened + (panel.column - first_column) * depth;
    };
    for (const PackedWeights::Panel& panel : panels.first(widens ? panels.size() : 0)) {
      weights_->widen(simd_, panel, k, stored_rows, widened(panel));
    }

    const int turns = static_cast<int>(tile.runs * ((tile.depth >> panels[0].is_paired) / kRowsPerTurn));
    const int64_t input_length = std::min(block.input_pitch(), slab.taps * slab.terms);
    for (int64_t done = 0, finished = 0, number = 0; number < tiles; ++number) {
      tile.rows = simd_.next_height(count - done, tiles - number);
      tile.a = a + done;
      tile.c = block.out() + done;
      tile.residual = block.residual() + done;
      if (!blocking.has_rows && turns >= kLeastTurnsToPrefetch) {
        const int64_t next = done + tile.rows;
        const int height = static_cast<int>(std::min<int64_t>(tile.rows, count - next));
        rows_ahead.clear();
        if (is_last && *tile.residual) rows_ahead.add(block.residual() + next, height, first_column, columns);
        if (k == 0) rows_ahead.add(block.out() + next, height, first_column, columns);
        rows_ahead.add(a + (slab.taps - 1) * count + next, height, panels[0].first_channel, input_length);
        tile.ahead.rows = rows_ahead.entries();
        if (number == 0) tile.ahead.interval = std::max(1, turns / static_cast<int>(tile.ahead.rows.size() + 1));
      }
      if (rounds) {
        for (int run = 0; run < slab.taps; ++run) {
          simd_.round_to_bf16x2(tile.a + run * count, tile.rows, slab.terms, bf16x2 + run * slab.terms / 2,
                                kBf16x2Pitch);
        }
        tile.a = rounded_rows;
      }
      for (const PackedWeights::Panel& panel : panels) {
        tile.a_offset = panel.first_channel;
        tile.b = widens ? widened(panel) : weights_->start(panel) + k * panel.pitch;
        tile.operands = panel.is_paired ? Operands::kFloatPairs : operands;
        tile.column = panel.column;
        tile.columns = panel.columns;
        if (!blocking.has_weights) {
          // Each tile fetches its share of the panel's next slab, or else of the next group's first.
          const float* next = weights_->start(panel) + (is_last ? to_next_group : (k + stored_rows) * panel.pitch);
          tile.ahead.weights = reinterpret_cast<const std::byte*>(next) + number * depth * weights_step;
          tile.ahead.weights_step = weights_step << panel.is_paired;
        }
        simd_.multiply(tile);
      }
      done += tile.rows;
      if (is_last && epilogue().has_second_part() &&
          (done == count || (done - finished) * columns >= kResultsPerEpilogue)) {
        simd_.epilogue_of_rows(block.out() + finished, block.residual() + finished, static_cast<int>(done - finished),
                               epilogue(), first_column, columns);
        finished = done;
      }
    }
    k += stored_rows;
  }
}

}  // namespace cameo::cpu
