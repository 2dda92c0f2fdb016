#pragma once

#include "ops/op.h"

namespace cameo {

// Appends to a KV cache. The inputs are past [B, G, P, D], fresh [B, G, N, D] and int64 kept [B], and the result is [B,
// G, length, D]. Each row of the batch gets the first `kept` entries of its past, then its fresh ones, then zeros. The
// rest of the past is never read. If the result starts where the past does, that rest must be zeros, and stays.
struct ExtendCache {
  static constexpr OpInfo kInfo{"ExtendCache", OpClass::kGather, kAnyStrides};
  Dim length;

  auto attributes() const { return std::tie(length); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;

  // Returns how many entries each row keeps. Throws if one does not have that many, or has no room for them.
  static std::vector<int64_t> kept_entries(const Call& call);

  // The runtime must know where each row is written before the step runs, so this input is always in host memory.
  static constexpr int kKept = 2;

  // One row of the result is a concatenation along the third axis: the kept entries, the fresh ones, any padding that
  // stays where it is, and zeros. The views point into this object.
  class Row {
   public:
    static constexpr int kAxis = 2, kParts = 4;

    Row(const Call& call, int64_t row, int64_t kept, std::byte* zero);
    Row(const Row&) = delete;

    std::array<View, kParts> parts;
    View whole;

   private:
    std::array<std::array<int64_t, 4>, kParts + 1> shapes_;
  };
};

}  // namespace cameo
