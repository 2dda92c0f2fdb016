#pragma once

#include <vector>

#include "ops/sizes/dim.h"

namespace cameo {

// Places buffers in one block of memory so that no two overlap while both are live. Which lies above which is fixed at
// load, for typical sizes; a request then turns its own sizes into offsets in one linear pass.
class ArenaPlan {
 public:
  struct Tenant {
    int buffer;
    Dim bytes;
    int first_step;
    int last_step;
  };

  ArenaPlan(std::vector<Tenant> tenants, Ints typical_symbols);

  const std::vector<Tenant>& tenants() const { return tenants_; }

  // Sets offsets[buffer] for each tenant, and returns the size of the arena. `ends` is working space of the same size.
  int64_t bind(Ints symbols, std::span<int64_t> offsets, std::span<int64_t> ends) const;

  // The most bytes that are live at one step, which no placement can beat.
  int64_t lower_bound(Ints symbols) const;

 private:
  std::vector<Tenant> tenants_;          // from the bottom up
  std::vector<std::vector<int>> below_;  // for each, the buffers that it must clear
};

}  // namespace cameo
