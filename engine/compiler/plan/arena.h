#pragma once

#include <vector>

#include "ops/sizes/dim.h"

namespace cameo {

// An ArenaPlan places buffers in one block of memory so that no two overlap while both are live. Their order in memory
// is fixed at load, for typical sizes. A request then turns its own sizes into offsets in one linear pass.
class ArenaPlan {
 public:
  // A tenant is a buffer in the arena, with its size and the steps during which it is live.
  struct Tenant {
    int buffer;
    Dim bytes;
    int first_step;
    int last_step;
  };

  ArenaPlan(std::vector<Tenant> tenants, Ints typical_symbols);

  const std::vector<Tenant>& tenants() const { return tenants_; }

  // Sets offsets[buffer] for each tenant, and returns the size of the arena. `ends` is working space as long as
  // `offsets`.
  int64_t bind(Ints symbols, std::span<int64_t> offsets, std::span<int64_t> ends) const;

  // Returns the most bytes that are live at one step, which no placement can beat.
  int64_t lower_bound(Ints symbols) const;

 private:
  std::vector<Tenant> tenants_;          // These are sorted from the lowest offset to the highest.
  std::vector<std::vector<int>> below_;  // Lists, for each tenant, the buffers that must end before it starts.
};

}  // namespace cameo
