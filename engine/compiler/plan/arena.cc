#include "engine/compiler/plan/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/resources/allocate.h"

namespace cameo {
namespace {

// More than any machine has, so the arena is refused, and little enough that sums cannot overflow.
constexpr int64_t kHuge = int64_t{1} << 56;

int64_t aligned_size(const Dim& bytes, Ints symbols) {
  constexpr auto kStep = static_cast<int64_t>(kAlignment);
  return (std::clamp<int64_t>(bytes.evaluate(symbols), 0, kHuge) + kStep - 1) / kStep * kStep;
}

template <typename Less>
std::vector<int> sorted_indices(size_t count, Less less) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::stable_sort(indices.begin(), indices.end(), less);
  return indices;
}

// For each tenant, those that are live at the same time.
std::vector<std::vector<int>> find_rivals(const std::vector<ArenaPlan::Tenant>& tenants) {
  std::vector<std::vector<int>> rivals(tenants.size());
  std::vector<int> live;
  for (const int i :
       sorted_indices(tenants.size(), [&](int a, int b) { return tenants[a].first_step < tenants[b].first_step; })) {
    std::erase_if(live, [&](int other) { return tenants[other].last_step < tenants[i].first_step; });
    for (const int other : live) rivals[other].push_back(i);
    rivals[i] = live;
    live.push_back(i);
  }
  return rivals;
}

struct Placement {
  std::vector<int64_t> offsets;
  int64_t size = 0;
};

// Each tenant in turn takes the lowest gap that it fits in.
Placement place(const std::vector<int>& order, const std::vector<int64_t>& sizes,
                std::vector<std::vector<int>>& rivals) {
  Placement placement{std::vector<int64_t>(sizes.size(), -1)};
  std::vector<int64_t>& offsets = placement.offsets;
  for (const int i : order) {
    std::sort(rivals[i].begin(), rivals[i].end(), [&](int a, int b) { return offsets[a] < offsets[b]; });
    int64_t offset = 0;
    for (const int rival : rivals[i]) {
      if (offsets[rival] >= offset + sizes[i]) break;
      if (offsets[rival] >= 0) offset = std::min(kHuge, std::max(offset, offsets[rival] + sizes[rival]));
    }
    offsets[i] = offset;
    placement.size = std::max(placement.size, offset + sizes[i]);
  }
  return placement;
}

}  // namespace

ArenaPlan::ArenaPlan(std::vector<Tenant> tenants, Ints typical_symbols) {
  const size_t count = tenants.size();
  std::vector<int64_t> sizes;
  sizes.reserve(count);
  for (const Tenant& tenant : tenants)
    sizes.push_back(std::max<int64_t>(1, aligned_size(tenant.bytes, typical_symbols)));
  std::vector<std::vector<int>> rivals = find_rivals(tenants);

  // Largest first is usually best. Longest-lived first wins where small values outlast many large ones.
  const auto life = [&](int i) { return tenants[i].last_step - tenants[i].first_step; };
  const Placement by_size =
      place(sorted_indices(count, [&](int a, int b) { return sizes[a] > sizes[b]; }), sizes, rivals);
  const Placement by_life =
      place(sorted_indices(count, [&](int a, int b) { return life(a) > life(b); }), sizes, rivals);
  const std::vector<int64_t>& offsets = (by_life.size < by_size.size ? by_life : by_size).offsets;

  std::vector<bool> listed(count);
  for (const int i : sorted_indices(count, [&](int a, int b) { return offsets[a] < offsets[b]; })) {
    tenants_.push_back(tenants[i]);
    below_.emplace_back();
    for (const int rival : rivals[i]) {
      if (listed[rival]) below_.back().push_back(tenants[rival].buffer);
    }
    listed[i] = true;
  }
}

int64_t ArenaPlan::bind(Ints symbols, std::span<int64_t> offsets, std::span<int64_t> ends) const {
  int64_t size = 0;
  for (size_t i = 0; i < tenants_.size(); ++i) {
    int64_t offset = 0;
    for (const int buffer : below_[i]) offset = std::max(offset, ends[buffer]);
    const int buffer = tenants_[i].buffer;
    offsets[buffer] = offset;
    ends[buffer] = std::min(kHuge, offset + aligned_size(tenants_[i].bytes, symbols));
    size = std::max(size, ends[buffer]);
  }
  return size;
}

int64_t ArenaPlan::lower_bound(Ints symbols) const {
  std::map<int, int64_t> changes;
  for (const Tenant& tenant : tenants_) {
    const int64_t bytes = aligned_size(tenant.bytes, symbols);
    changes[tenant.first_step] += bytes;
    changes[tenant.last_step + 1] -= bytes;
  }
  int64_t live = 0, most = 0;
  for (const auto& [step, change] : changes) most = std::max(most, live += change);
  return most;
}

}  // namespace cameo
