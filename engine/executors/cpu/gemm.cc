#include "engine/executors/cpu/gemm.h"

#include <unistd.h>

namespace cameo::cpu {
namespace {

// A tile's rows of a slab stay in L1 while they meet a group of panels. The group's weights for that slab, and those
// for the next as they are prefetched, stay in L2 while they meet a block of rows.
constexpr int64_t kSlabDepth = 384;
constexpr int kSlabTaps = 32;

int64_t group_bytes() {
  static const int64_t bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 4, 128 << 10, 256 << 10);
  return bytes;
}

// Multiply-adds for about 2 us: less is not worth handing to another thread.
constexpr int64_t kLeastWork = 1 << 17;

constexpr int64_t kCacheLine = 64;

int64_t row_count(const Call& call) { return call.out[0].size(0, call.out[0].rank() - 1); }

bool can_pair(const WeightLayout& layout, size_t taps) { return layout.groups == 1 && layout.depth() / taps % 2 == 0; }

}  // namespace

GemmKernel::GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, Halving halving,
                       WeightStore& store)
    : LayerKernel(node),
      weights_(pack_weights(*node.inputs[kLayerWeights]->constant, layout,
                            can_pair(layout, taps.size()) ? halving : Halving::kNever, simd_, store)),
      operands_(!weights_->in_pairs                           ? Operands::kFloats
                : store.may_round() && simd_.multiplies_pairs ? Operands::kPairs
                                                              : Operands::kFloatsByPairs),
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

void GemmKernel::locate_in_list(std::span<const Call> calls, int64_t first, std::span<Row> rows) const {
  for (auto call = calls.begin(); !rows.empty(); ++call) {
    const int64_t own = row_count(*call), taken = std::clamp<int64_t>(own - first, 0, std::ssize(rows));
    if (taken > 0) locate_rows(*call, first, rows.first(taken));
    rows = rows.subspan(taken);
    first = std::max<int64_t>(0, first - own);
  }
}

void GemmKernel::run(std::span<const Call> calls, std::span<std::exception_ptr>, Team& team) const {
  operands_ == Operands::kFloats&& relative_cost(calls) < 1 ? run_sparse(calls, team) : run_dense(calls, team);
}

void GemmKernel::run_dense(std::span<const Call> calls, Team& team) const {
  const int64_t rows = count_rows(calls);
  const std::span<const PackedWeights::Panel> panels = weights_->panels;
  const auto panel_count = static_cast<int64_t>(panels.size());
  const int64_t panel_work = weights_->layout.depth() * panels[0].pitch;

  // A piece of work is a block of rows times a group of panels. There should be a few for each thread.
  const int64_t wanted = team.size() > 1 ? 4 * team.size() : 1;
  const int64_t tiles = ceil_div(rows, kTileRows);
  const int64_t slab_bytes = slabs_[0].taps * slabs_[0].terms * panels[0].pitch * (weights_->in_pairs ? 2 : 4);
  // A lone tile only waits for its weights, which come quickest in the order in which they lie.
  int64_t groups = tiles == 1 ? panel_count : ceil_div(panel_count, std::max<int64_t>(1, group_bytes() / slab_bytes));
  int64_t blocks = std::max(ceil_div(rows, kMaxBlockRows), std::min(ceil_div(wanted, groups), tiles / 4));
  if (blocks > 1) blocks = std::min(tiles, round_up(blocks, std::min<int64_t>(team.size(), 4)));
  const int64_t least_panels = ceil_div(kLeastWork, panel_work * std::max<int64_t>(kTileRows, rows / blocks));
  groups = std::max(groups, ceil_div(wanted, blocks));
  if (blocks == 1) groups = round_up(groups, team.size());
  groups = std::min(groups, ceil_div(panel_count, least_panels));

  team.parallel_for(blocks * groups, [&](int64_t piece, int) {
    const int64_t block = piece / groups, group = piece % groups;
    const int64_t first = tiles * block / blocks * kTileRows, first_panel = panel_count * group / groups;
    Row located[kMaxBlockRows];
    const std::span<Row> own(located, std::min(rows, tiles * (block + 1) / blocks * kTileRows) - first);
    locate_in_list(calls, first, own);
    multiply_block(own, panels.subspan(first_panel, panel_count * (group + 1) / groups - first_panel));
  });
}

void GemmKernel::multiply_block(std::span<const Row> rows, std::span<const PackedWeights::Panel> panels) const {
  const float* a[kSlabTaps * kTileRows];
  float* c[kTileRows];
  const float* residual[kTileRows];
  alignas(kCacheLine) float pairs[kTileRows][kSlabDepth / 2 + kMaxLanes];
  const int64_t count = std::ssize(rows), tiles = ceil_div(count, kTileRows);
  const int64_t first_column = panels[0].column, columns = panels.back().column + panels.back().columns - first_column;
  const int64_t to_next_group = panels.back().offset + panels.back().pitch * weights_->rows() - panels[0].offset;
  const int64_t ahead_step = ceil_div(panels[0].pitch * int64_t{sizeof(float)}, tiles);
  const bool rounds = operands_ == Operands::kPairs;
  Tile tile{.a = a, .operands = operands_, .c = c, .residual = residual};
  tile.ahead_step = std::min(kCacheLine, ahead_step);

  int64_t k = 0;
  for (const Slab& slab : slabs_) {
    const bool is_last = &slab == &slabs_.back();
    const int64_t depth = slab.taps * slab.terms >> weights_->in_pairs;
    tile.runs = rounds ? 1 : slab.taps;
    tile.depth = depth / tile.runs;
    tile.resumes = k > 0;
    tile.finish = is_last ? &finish() : nullptr;
    for (int64_t done = 0, number = 0; number < tiles; done += tile.rows, ++number) {
      tile.rows = tile_height(count - done, tiles - number);
      for (int i = 0; i < tile.rows; ++i) {
        const Row& row = rows[done + i];
        c[i] = row.out;
        residual[i] = row.residual;
        for (int run = 0; run < slab.taps; ++run) {
          a[run * kTileRows + i] = terms_at(row, taps_[slab.first_tap + run]) + slab.first_term;
          if (rounds) simd_.round_to_pairs(a[run * kTileRows + i], slab.terms, &pairs[i][run * slab.terms / 2]);
        }
        if (rounds) a[i] = pairs[i];
      }
      for (const PackedWeights::Panel& panel : panels) {
        tile.a_offset = panel.first_channel;
        tile.b = weights_->start(panel) + k * panel.pitch;
        tile.b_pitch = panel.pitch;
        tile.column = panel.column;
        tile.columns = panel.columns;
        // Each tile fetches its share of the panel's next slab, or else of the next group's first.
        const float* next = weights_->start(panel) + (is_last ? to_next_group : (k + depth) * panel.pitch);
        tile.ahead = reinterpret_cast<const std::byte*>(next) + number * depth * ahead_step;
        simd_.multiply(tile);
      }
      if (is_last && finish().has_second_part()) {
        simd_.finish_rows(c, residual, tile.rows, finish(), first_column, columns);
      }
    }
    k += depth;
  }
}

}  // namespace cameo::cpu
