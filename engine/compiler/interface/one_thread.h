#pragma once

#include "engine/compiler/interface/team.h"
#include "ops/resources/stop.h"

namespace cameo {

// This team runs every tile on the calling thread. It serves a kernel that runs within one tile of a larger piece of
// work.
class OneThread final : public Team {
 public:
  int size() const override { return 1; }
  void parallel_for(int64_t tiles, TileWork work) override {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      checkpoint(kLeastWorkOfATile);
      work(tile, 0);
    }
  }

 private:
  static constexpr int64_t kLeastWorkOfATile = 2000;
};

}  // namespace cameo
