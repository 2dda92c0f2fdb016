#include "engine/executors/cpu/gemm.h"

namespace cameo::cpu {
namespace {

// A slab of a panel is at most 144 KB. Two of them (one being prefetched) and a block of rows fit an L2 of 1 MB.
constexpr int64_t kSlabDepth = 576;
constexpr int kSlabTaps = 32;
constexpr int64_t kMaxBlockRows = 216;

// Weights up to this size stay in L2 whole, so a few rows at a time can take them all and write their results in order.
constexpr int64_t kResidentBytes = 320 << 10;
constexpr int64_t kResidentBlockRows = 24;

// Multiply-adds for about 2 us: less is not worth handing to another thread.
constexpr int64_t kLeastWork = 1 << 17;

constexpr int64_t kCacheLine = 64;

int64_t row_count(const Call& call) { return call.out[0].size(0, call.out[0].rank() - 1); }

}  // namespace

GemmKernel::GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, WeightStore& store)
    : LayerKernel(node),
      weights_(pack_weights(*node.inputs[kLayerWeights]->constant, layout, simd_, store)),
      taps_(std::move(taps)),
      terms_per_tap_(layout.depth() / static_cast<int64_t>(taps_.size())),
      zeros_(std::min(terms_per_tap_, kSlabDepth)) {
  const int count = static_cast<int>(taps_.size());
  const int most_taps = static_cast<int>(std::clamp<int64_t>(kSlabDepth / terms_per_tap_, 1, kSlabTaps));
  const int64_t most_terms = round_up(ceil_div(terms_per_tap_, ceil_div(terms_per_tap_, kSlabDepth)), kMaxLanes);
  for (int tap = 0; tap < count; tap += most_taps) {
    for (int64_t term = 0; term < terms_per_tap_; term += most_terms) {
      slabs_.push_back({tap, std::min(most_taps, count - tap), term, std::min(most_terms, terms_per_tap_ - term)});
    }
  }
}

void GemmKernel::run(std::span<const Call> calls, std::span<std::exception_ptr>, Team& team) const {
  int64_t rows = 0;
  for (const Call& call : calls) rows += row_count(call);
  const std::span<const PackedWeights::Panel> panels = weights_->panels;
  const auto panel_count = static_cast<int64_t>(panels.size());
  const int64_t panel_work = weights_->layout.depth() * panels[0].pitch;

  // A piece of work is a block of rows times a group of panels. There should be a few for each thread.
  const int64_t wanted = team.size() > 1 ? 4 * team.size() : 1;
  const bool is_resident = weights_->bytes() <= kResidentBytes;
  const int64_t most_rows = is_resident
                                ? std::clamp(kLeastWork / (panel_work * panel_count), kResidentBlockRows, kMaxBlockRows)
                                : kMaxBlockRows;
  const int64_t tiles = ceil_div(rows, kTileRows);
  int64_t blocks = std::max(ceil_div(tiles, most_rows / kTileRows), std::min(ceil_div(wanted, panel_count), tiles / 4));
  if (blocks > 1) blocks = std::min(tiles, round_up(blocks, std::min<int64_t>(team.size(), 4)));
  const int64_t least_panels = ceil_div(kLeastWork, panel_work * std::max<int64_t>(kTileRows, rows / blocks));
  const int64_t groups =
      std::min(ceil_div(panel_count, least_panels), is_resident ? ceil_div(wanted, blocks) : panel_count);

  team.parallel_for(blocks * groups, [&](int64_t piece, int) {
    const int64_t block = piece / groups, group = piece % groups;
    int64_t first = tiles * block / blocks * kTileRows;
    const int64_t count = std::min(rows, tiles * (block + 1) / blocks * kTileRows) - first;
    Row located[kMaxBlockRows];
    std::span<Row> rest(located, count);
    for (auto call = calls.begin(); !rest.empty(); ++call) {
      const int64_t own = row_count(*call),
                    taken = std::clamp<int64_t>(own - first, 0, static_cast<int64_t>(rest.size()));
      if (taken > 0) locate_rows(*call, first, rest.first(taken));
      rest = rest.subspan(taken);
      first = std::max<int64_t>(0, first - own);
    }
    const int64_t first_panel = panel_count * group / groups;
    multiply_block({located, static_cast<size_t>(count)},
                   panels.subspan(first_panel, panel_count * (group + 1) / groups - first_panel));
  });
}

void GemmKernel::multiply_block(std::span<const Row> rows, std::span<const PackedWeights::Panel> panels) const {
  const float* a[kSlabTaps * kTileRows];
  float* c[kTileRows];
  const float* residual[kTileRows];
  const auto count = static_cast<int64_t>(rows.size());
  const int64_t tiles = ceil_div(count, kTileRows), element_size = weights_->element_size();
  Tile tile{.a = a, .b_is_bfloat16 = weights_->is_bfloat16, .c = c, .residual = residual};

  for (const PackedWeights::Panel& panel : panels) {
    tile.b_pitch = panel.pitch;
    tile.column = panel.column;
    tile.columns = panel.columns;
    const int64_t row_bytes = panel.pitch * element_size;
    const std::byte* b = weights_->data.get() + panel.offset * element_size;
    for (const Slab& slab : slabs_) {
      tile.runs = slab.taps;
      tile.depth = slab.terms;
      tile.b = b;
      tile.resumes = &slab != &slabs_.front();
      tile.finish = &slab == &slabs_.back() ? &finish() : nullptr;
      // Each tile fetches its share of the next slab, which follows this one in memory.
      b += slab.taps * slab.terms * row_bytes;
      tile.ahead = b;
      tile.ahead_step = std::min(kCacheLine, ceil_div(row_bytes, tiles));

      // Tiles of nearly equal height, since a very short one would wait for its weights.
      for (int64_t done = 0, left = tiles; left > 0; done += tile.rows, --left) {
        tile.rows = count - done > left * (kTileRows - 1) ? kTileRows : static_cast<int>(ceil_div(count - done, left));
        for (int i = 0; i < tile.rows; ++i) {
          const Row& row = rows[done + i];
          c[i] = row.out;
          residual[i] = row.residual;
          const float* terms = row.corner + panel.first_channel + slab.first_term;
          for (int run = 0; run < slab.taps; ++run) {
            const Tap& tap = taps_[slab.first_tap + run];
            const bool inside =
                static_cast<uint64_t>(row.y + tap.y) < row.height && static_cast<uint64_t>(row.x + tap.x) < row.width;
            a[run * kTileRows + i] = inside ? terms + (tap.y * row.width + tap.x) * row.pixel_pitch : zeros_.data();
          }
        }
        simd_.multiply(tile);
        tile.ahead += tile.ahead_step * slab.taps * slab.terms;
      }
    }
  }
}

}  // namespace cameo::cpu
