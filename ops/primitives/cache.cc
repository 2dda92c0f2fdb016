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

std::vector<int64_t> ExtendCache::kept_entries(const Call& call) {
  const View &past = call.in[0], &fresh = call.in[1], &counts = call.in[kKept];
  const int64_t most = std::min(past.shape[2], call.out[0].shape[2] - fresh.shape[2]);
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < past.shape[0]; ++row) {
    const int64_t kept = rows.emplace_back(counts.as<int64_t>()[row * counts.strides[0]]);
    if (kept < 0 || kept > most) {
      fail(ErrorCode::kInvalidInput, "a row cannot keep {} entries of its past KV cache; it can keep at most {}", kept,
           most);
    }
  }
  return rows;
}

ExtendCache::Row::Row(const Call& call, int64_t row, int64_t kept, std::byte* zero) {
  static constexpr int64_t kNoStrides[4] = {};
  const View &past = call.in[0], &fresh = call.in[1], &out = call.out[0];
  auto shape = shapes_.begin();
  const auto entries = [&](const View& view, int64_t first, int64_t last) {
    *shape = {1, out.shape[1], last - first, out.shape[3]};
    return View{view.dtype, view.at(row * view.strides[0] + first * view.strides[kAxis]), *shape++, view.strides};
  };
  const int64_t end = kept + fresh.shape[kAxis], length = out.shape[kAxis];
  const int64_t padded = std::max(end, past.data == out.data ? past.shape[kAxis] : 0);
  parts = {entries(past, 0, kept), entries(fresh, 0, fresh.shape[kAxis]), entries(out, end, padded),
           entries({out.dtype, zero, {}, kNoStrides}, padded, length)};
  whole = entries(out, 0, length);
}

void ExtendCache::evaluate(const Call& call) const {
  alignas(double) std::byte zero[sizeof(double)] = {};
  for (int64_t number = 0; const int64_t kept : kept_entries(call)) {
    const Row row(call, number++, kept, zero);
    View place = row.whole;
    for (const View& part : row.parts) {
      place.shape = part.shape;
      if (part.size() > 0 && part.data != place.data) copy(part, place);
      place.data = place.at(part.shape[Row::kAxis] * place.strides[Row::kAxis]);
    }
  }
}

}  // namespace cameo
