// TopK is a tournament. A group ranks one chunk of a row's candidates, and the best k of each chunk go on to the next
// round. Candidates keep their order, so of equal values the earlier wins.

#include <algorithm>

#include "kernels.h"
#include "source.h"

namespace cameo::gpu {
namespace {

constexpr int64_t kChunk = int64_t{2} * kGroupSize;

// A round then leaves about an eighth of its candidates, and those of one row fit in the workspace.
constexpr int64_t kMostK = kChunk / 8, kLongestRow = int64_t{1} << 24;

constexpr char kKeys[] = R"(
#define CHUNK (2 * GROUP_SIZE)

// Returns a number that orders floats, with both zeros equal and every NaN highest.
DEVICE unsigned key_of(float value) {
  const unsigned bits = value == 0.0f ? 0u : as_uint(value);
  return value != value ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}
)";

constexpr char kRound[] = R"(
  SHARED unsigned keys[CHUNK];
  int row = GROUP_ID, place[2];
  const int chunk = peel(&row, a.chunks), first = chunk * CHUNK, count = min(CHUNK, a.candidates - first);
  EACH(n, 2) {
    const int at = LOCAL_ID + n * GROUP_SIZE;
    place[n] = at >= count ? 0 : a.candidates == a.length ? first + at : entrants[row * a.candidates + first + at];
    const unsigned key = key_of(x[row * a.length + place[n]]);
    keys[at] = a.largest ? key : ~key;
  }
  BARRIER;
  EACH(n, 2) {
    const int at = LOCAL_ID + n * GROUP_SIZE;
    const unsigned key = keys[at];
    int rank = at < count ? 0 : a.k;
    for (int other = 0; other < count; ++other) rank += (keys[other] > key) | ((keys[other] == key) & (other < at));
    if (rank < a.k && a.chunks.value == 1) out[row * a.k + rank] = place[n];
    if (rank < a.k && a.chunks.value > 1) winners[row * a.survivors + chunk * a.k + rank] = place[n];
  }
)";

int64_t survivors_of(int64_t candidates, int64_t k) {
  return candidates / kChunk * k + std::min(candidates % kChunk, k);
}

class TopKKernel final : public Kernel {
 public:
  TopKKernel(Gpu& gpu, const Node& node) : largest_(node.integer("largest")) {
    const Source source{kKeys,
                        {{"const float", "x"}, {"const int", "entrants"}, {"int", "winners"}, {"long", "out"}},
                        "int largest, k, length, candidates, survivors; Divisor chunks;",
                        kRound};
    program_ = gpu.program(source.text());
  }

  void record(Recorder& recorder, const cameo_call& call) const override {
    const cameo_tensor &x = call.inputs[0], &out = call.outputs[0];
    const int64_t length = x.shape[x.rank - 1], k = out.shape[out.rank - 1], rows = size_of(x) / length;

    // The workspace holds the entrants and the winners of a round, for as many rows as fit.
    const int64_t list_bytes = length > kChunk ? survivors_of(length, k) * element_bytes(CAMEO_INT32) : 0;
    const int64_t at_once = list_bytes > 0 ? std::min(rows, Recorder::kWorkspaceBytes / (2 * list_bytes)) : rows;
    auto* entrants = static_cast<std::byte*>(recorder.workspace(2 * at_once * list_bytes));
    std::byte* winners = entrants + at_once * list_bytes;

    for (int64_t first = 0; first < rows; first += at_once) {
      for (int64_t candidates = length, chunks = 0; chunks != 1; candidates = survivors_of(candidates, k)) {
        chunks = divide_up(candidates, kChunk);
        recorder.launch(program_, std::min(at_once, rows - first) * chunks * kGroupSize,
                        {advanced(x.data, first * length), entrants, winners, advanced(out.data, first * k, out.dtype)},
                        Args(largest_, k, length, candidates, survivors_of(candidates, k), Divisor{chunks}));
        recorder.then();
        std::swap(entrants, winners);
      }
    }
  }

 private:
  int64_t largest_;
  Program program_;
};

}  // namespace

Bid top_k(const Node& node) {
  node.require_floats();
  const int last = node.inputs[0].rank - 1;
  const cameo_size length = node.inputs[0].shape[last], k = node.outputs[0].shape[last];
  if (length < 0 || length > kLongestRow || k < 0 || k > kMostK) {
    fail(CAMEO_DECLINED, "its TopK takes at most {} of a fixed number of values, up to {}", kMostK, kLongestRow);
  }
  return {compile_as<TopKKernel>(node)};
}

}  // namespace cameo::gpu
