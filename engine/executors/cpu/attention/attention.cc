#include <cmath>

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/products/panels.h"
#include "engine/executors/cpu/simd/rows.h"

namespace cameo::cpu {
namespace {

// Queries are scored against all keys a block at a time, so scratch memory grows with the sequence length and not with
// its square.
constexpr int kBlockQueries = 4 * kTileRows;
constexpr int64_t kQueriesPerPiece = 8 * kBlockQueries;

// With this many queries or fewer, as in decoding, packing the keys would cost more than the products do.
constexpr int64_t kMostUnpacked = 4;

// A head reads this range of keys, from the first that is in use to the last.
struct KeyRange {
  int64_t first;
  int64_t count;
  bool has_gaps;  // Some keys within the range are unused.
};

// Records which head a thread has packed, so that its next piece of that head need not pack it again.
struct PackedHead {
  int64_t number;
  KeyRange keys;
};

// Lays out one thread's scratch, in floats. It holds a PackedHead, that head's keys and values, the highest entry of
// the mask for each key, and a block of scores and of rounded queries.
template <typename Size>
struct Scratch {
  Scratch(const Size& length, const Size& key_depth, const Size& value_depth)
      : pitch(whole_vectors(length)),
        values(kKeys + pitch * key_depth),
        peaks(values + pitch * whole_vectors(value_depth)),
        scores(peaks + pitch),
        queries(scores + pitch * kBlockQueries),
        size(queries + whole_vectors(key_depth) * kBlockQueries) {}

  static Size whole_vectors(const Size& count) {
    using cameo::ceil_div, cpu::ceil_div;
    return ceil_div(count, int64_t{kMaxLanes}) * kMaxLanes;
  }

  static constexpr int kKeys = kMaxLanes;
  static_assert(sizeof(PackedHead) <= kKeys * sizeof(float));
  Size pitch, values, peaks, scores, queries, size;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Node& node, const WeightStore& store)
      : op_(*node.op.as<Attention>()),
        may_round_(store.may_round() && tiles_.multiplies_bf16x2),
        scratch_size_(
            Scratch(node.inputs[1]->type.shape[2], node.inputs[1]->type.shape[3], node.inputs[2]->type.shape[3]).size) {
  }

  std::string name() const override { return may_round_ ? "attention (bf16)" : "attention"; }
  Strides input_strides(int) const override { return Strides::kLastAxis; }
  Strides output_strides() const override { return Strides::kLastAxis; }
  Dim scratch_bytes(int threads) const override { return scratch_size_ * threads * sizeof(float); }

 private:
  // Refers to the keys and values of one head, and to the queries of all the heads that share them.
  struct Head {
    const Call& call;
    int64_t batch;
    int64_t head;
    float* scratch;
    const Scratch<int64_t>& layout;
    bool packs_keys;
    bool packs_values;
    bool rounds;  // Both products are computed in bf16x2.
    KeyRange keys{};

    int64_t words(int64_t terms) const { return rounds ? ceil_div(terms, 2) : terms; }
    int64_t group() const { return call.in[0].shape[1] / call.in[1].shape[1]; }
    bool is_unused(int64_t key) const { return scratch[layout.peaks + keys.first + key] == -INFINITY; }

    Matrix matrix(int input) const {
      const View& view = call.in[input];
      return {view.as<float>() + batch * view.strides[0] + head * view.strides[1] + keys.first * view.strides[2],
              keys.count, view.shape[3], view.strides[2], 1};
    }

    const float* mask_at(int64_t query_head, int64_t query, int64_t key) const {
      const View& mask = call.in[3];
      const auto along = [&](int axis, int64_t index) {
        return mask.shape[axis] == 1 ? 0 : index * mask.strides[axis];
      };
      return mask.as<float>() + along(0, batch) + along(1, query_head) + along(2, query) + along(3, key);
    }
  };

  void run_one(const Call& call, Team& team) const override {
    const View &q = call.in[0], &k = call.in[1], &v = call.in[2];
    const Scratch layout(k.shape[2], k.shape[3], v.shape[3]);
    const int64_t heads = k.shape[0] * k.shape[1], queries = q.shape[1] / k.shape[1] * q.shape[2];
    const int64_t pieces = std::max(ceil_div(queries, kQueriesPerPiece),
                                    std::min(ceil_div(team.size(), heads), ceil_div(queries, kBlockQueries)));
    const auto scratch_of = [&](int worker) { return reinterpret_cast<float*>(call.scratch) + worker * layout.size; };
    const auto packed_head = [&](int worker) -> PackedHead& {
      return *reinterpret_cast<PackedHead*>(scratch_of(worker));
    };
    for (int worker = 0; worker < team.size(); ++worker) packed_head(worker).number = -1;

    const bool packs_keys = queries > kMostUnpacked;
    const bool packs_values = queries > kBlockQueries || v.shape[3] % tiles_.lanes != 0;
    const bool rounds = may_round_ && queries > kBlockQueries && k.shape[3] % 2 == 0;

    team.parallel_for(heads * pieces, [&](int64_t piece, int worker) {
      const int64_t number = piece / pieces;
      Head head{call,   number / k.shape[1], number % k.shape[1], scratch_of(worker),
                layout, packs_keys,          packs_values,        rounds};
      PackedHead& packed = packed_head(worker);
      const bool is_new = packed.number != number;
      if (is_new) packed = {number, shares_mask(call, packed.number, number) ? packed.keys : keys_in_use(head)};
      head.keys = packed.keys;
      head.packs_values |= head.keys.has_gaps;
      if (is_new) pack(head);
      const int64_t last = queries * (piece % pieces + 1) / pieces;
      for (int64_t first = queries * (piece % pieces) / pieces; first < last; first += kBlockQueries) {
        attend(head, first, static_cast<int>(std::min<int64_t>(kBlockQueries, last - first)));
      }
    });
  }

  // Returns whether two heads, numbered through the whole batch, see the same mask. `a` may be -1, for no head.
  static bool shares_mask(const Call& call, int64_t a, int64_t b) {
    const int64_t heads = call.in[1].shape[1];
    return a >= 0 && a / heads == b / heads && call.in.size() > 3 && call.in[3].shape[1] == 1;
  }

  KeyRange keys_in_use(const Head& head) const {
    const int64_t keys = head.call.in[1].shape[2];
    if (op_.unused_keys == UnusedKeys::kRead || head.call.in.size() < 4 || keys == 0) return {0, keys, false};

    const View& mask = head.call.in[3];
    const int64_t length = mask.shape[3];
    float *const peaks = head.scratch + head.layout.peaks, *const more = head.scratch + head.layout.scores;
    for (int64_t h = 0; h < std::min(head.group(), mask.shape[1]); ++h) {
      rows_.reduce_columns(ReduceFn::kMax, head.mask_at(head.head * head.group() + h, 0, 0), mask.strides[2],
                           mask.shape[2], h == 0 ? peaks : more, length);
      if (h > 0) rows_.binary(BinaryFn::kMax, {{{peaks}, {more}}, {peaks}, 1, length});
    }
    std::fill(peaks + length, peaks + keys, peaks[0]);  // The mask may have one entry for all keys.

    int64_t first = 0, last = keys;
    // One key always stays, so that the softmax decides the result of a fully masked row.
    while (last > 1 && peaks[last - 1] == -INFINITY) --last;
    while (first < last - 1 && peaks[first] == -INFINITY) ++first;
    return {first, last - first, std::find(peaks + first, peaks + last, -INFINITY) != peaks + last};
  }

  // Calls f(column, columns, pitch) for each panel of a matrix.
  template <typename F>
  void for_each_panel(int64_t width, F f) const {
    for (int64_t column = 0; column < width; column += tiles_.panel_width) {
      const int columns = static_cast<int>(std::min<int64_t>(tiles_.panel_width, width - column));
      f(column, columns, round_up(columns, tiles_.lanes));
    }
  }

  void pack(const Head& head) const {
    const auto pack_all = [&](const Matrix& from, float* to, bool has_unused_rows) {
      for_each_panel(from.columns, [&](int64_t column, int columns, int64_t pitch) {
        float* const panel = to + column * head.words(from.rows);
        pack_panel(tiles_, from, column, columns, panel, pitch);
        for (int64_t row = 0; has_unused_rows && row < from.rows; ++row) {
          if (head.is_unused(row)) std::fill_n(panel + row * pitch, pitch, 0.0f);
        }
        if (head.rounds) pack_bf16x2_rows(tiles_, panel, from.rows, pitch, panel);
      });
    };
    const Matrix k = head.matrix(1);
    if (head.packs_keys) {
      pack_all({k.data, k.columns, k.rows, 1, k.row_stride}, head.scratch + Scratch<int64_t>::kKeys, false);
    }
    if (head.packs_values) pack_all(head.matrix(2), head.scratch + head.layout.values, head.keys.has_gaps);
  }

  // Computes c = a b for `count` rows. b is read from the panels at `packed`, or from its own memory if that is null.
  void multiply(const Head& head, const float* const* a, const Matrix& b, const float* packed, float* const* c,
                int count) const {
    const int64_t depth = head.words(b.rows);
    for_each_panel(b.columns, [&](int64_t column, int columns, int64_t pitch) {
      Tile tile{.depth = depth,
                .b = packed ? packed + column * depth : b.data + column,
                .b_pitch = packed ? pitch : b.row_stride,
                .operands = head.rounds ? Operands::kBf16x2 : Operands::kFloats,
                .column = column,
                .columns = columns};
      const int64_t tiles = ceil_div(count, kTileRows), row_bytes = pitch * int64_t{sizeof(float)};
      const std::byte* next_panel = static_cast<const std::byte*>(tile.b) + depth * row_bytes;
      const int64_t step = packed ? ceil_div(row_bytes, tiles) : 0;
      for (int64_t done = 0, left = tiles; left > 0; done += tile.rows, --left) {
        tile.rows = tile_height(count - done, left);
        tile.a = a + done;
        tile.c = c + done;
        tile.fetch(next_panel + (tiles - left) * depth * step, step);
        tiles_.multiply(tile);
      }
    });
  }

  void attend(const Head& head, int64_t first, int count) const {
    const View &q = head.call.in[0], &out = head.call.out[0];
    const Matrix k = head.matrix(1), v = head.matrix(2);
    const float *queries[kBlockQueries], *masks[kBlockQueries] = {};
    float *scores[kBlockQueries], *results[kBlockQueries];
    int64_t h = head.head * head.group() + first / q.shape[2], s = first % q.shape[2];
    for (int i = 0; i < count; ++i) {
      queries[i] = q.as<float>() + head.batch * q.strides[0] + h * q.strides[1] + s * q.strides[2];
      results[i] = out.as<float>() + head.batch * out.strides[0] + s * out.strides[1] + h * out.strides[2];
      scores[i] = head.scratch + head.layout.scores + i * head.layout.pitch;
      if (head.call.in.size() > 3) masks[i] = head.mask_at(h, s, head.keys.first);
      if (++s == q.shape[2]) s = 0, ++h;
    }

    if (head.rounds) {
      float* const rounded = head.scratch + head.layout.queries;
      const int64_t pitch = round_up(k.columns, kMaxLanes);
      tiles_.round_to_bf16x2(queries, count, k.columns, rounded, pitch);
      for (int i = 0; i < count; ++i) queries[i] = rounded + i * pitch;
    }
    if (head.packs_keys) {
      multiply(head, queries, {nullptr, k.columns, k.rows}, head.scratch + Scratch<int64_t>::kKeys, scores, count);
    } else {
      for (int i = 0; i < count; ++i) rows_.dots(queries[i], k.data, k.row_stride, scores[i], k.rows, k.columns);
    }
    float factors[kBlockQueries];
    for (int i = 0; i < count; ++i) {
      for (int64_t t = 0; head.keys.has_gaps && t < k.rows; ++t) {
        if (head.is_unused(t)) scores[i][t] = 0;
      }
      factors[i] = weigh(scores[i], k.rows, masks[i], head.call);
      if (head.rounds) tiles_.round_to_bf16x2(scores + i, 1, k.rows, scores[i], 0);
    }
    multiply(head, scores, v, head.packs_values ? head.scratch + head.layout.values : nullptr, results, count);
    for (int i = 0; i < count; ++i) rows_.scale(results[i], factors[i], v.columns);
  }

  float weigh(float* scores, int64_t length, const float* mask, const Call& call) const {
    const auto scale = static_cast<float>(op_.scale);
    if (!mask || call.in[3].shape[3] != 1) return rows_.exponentiate(scores, scale, mask, scores, length, op_.bad_row);
    for (int64_t t = 0; t < length; ++t) scores[t] = scores[t] * scale + *mask;
    return rows_.exponentiate(scores, 1, nullptr, scores, length, op_.bad_row);
  }

  const TileKernels& tiles_ = tile_kernels();
  const RowKernels& rows_ = row_kernels();
  Attention op_;
  bool may_round_;
  Dim scratch_size_;
};

}  // namespace

const KernelFamily kAttention{is_float32<Attention>, compile_with_weights<AttentionKernel>};

}  // namespace cameo::cpu
