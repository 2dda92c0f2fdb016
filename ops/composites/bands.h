#pragma once

#include "ops/composites/layers.h"

namespace cameo {

// Runs a series of 2D convolutions, each of which reads the result of the one before. They run a band of rows at a
// time, so that the images between them stay in the CPU's cache. The inputs are the first image, and then the other
// inputs of each layer in turn.
struct Bands {
  static constexpr OpInfo kInfo{"Bands", OpClass::kContraction};
  static constexpr int kMaxStages = 8;

  struct Stage {
    ConvLayer layer;
    Shape result;

    auto attributes() const { return std::tie(layer, result); }
  };
  std::vector<Stage> stages;

  auto attributes() const { return std::tie(stages); }
  Types infer(const Types& in, Symbols&) const { return {{in[0].dtype, stages.back().result}}; }
  Exprs expand(const Exprs& in) const;

  // Returns the index of a stage's weights among the inputs. Its other inputs follow, up to the next stage's weights.
  int weights_of(int stage) const;
};

}  // namespace cameo
