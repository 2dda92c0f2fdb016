#include "ops/primitives/cache.h"

#include <algorithm>

#include "ops/fail.h"

namespace cameo {

Types ExtendCache::infer(const Types& in, Symbols& symbols) const {
  const Type &past = in[0], &fresh = in[1], &kept = in[2];
  expect(is_float(fresh.dtype) && past.dtype == fresh.dtype && past.rank() == 4 && fresh.rank() == 4 &&
             kept.dtype == DType::kInt64 && kept.rank() == 1,
         "cannot extend a cache of {} by {}", to_string(past), to_string(fresh));
  for (const Dim& agree : {is_equal(past.shape[0], fresh.shape[0]), is_equal(past.shape[1], fresh.shape[1]),
                           is_equal(past.shape[3], fresh.shape[3]), is_equal(kept.shape[0], fresh.shape[0])}) {
    symbols.require(agree, "cannot extend a cache of {} by {}", {past.shape, fresh.shape});
  }
  return {{fresh.dtype, {fresh.shape[0], fresh.shape[1], length, fresh.shape[3]}}};
}

void ExtendCache::evaluate(const Call& call) const {
  const View &past = call.in[0], &fresh = call.in[1], &out = call.out[0];
  const int64_t width = out.shape[3], most = std::min(past.shape[2], out.shape[2] - fresh.shape[2]);
  const int64_t past_size = past.size(2, 4), fresh_size = fresh.size(2, 4), size = out.size(2, 4);
  for (int64_t head = 0; head < out.size(0, 2); ++head) {
    checkpoint(size);
    const int64_t kept = call.in[2].as<int64_t>()[head / out.shape[1]];
    if (kept < 0 || kept > most) {
      fail(ErrorCode::kInvalidInput, "a row cannot keep {} entries of its past KV cache; it can keep at most {}", kept,
           most);
    }
    std::byte* to = out.at(head * size);
    to = std::copy(past.at(head * past_size), past.at(head * past_size + kept * width), to);
    to = std::copy(fresh.at(head * fresh_size), fresh.at((head + 1) * fresh_size), to);
    std::fill(to, out.at((head + 1) * size), std::byte{0});
  }
}

}  // namespace cameo
