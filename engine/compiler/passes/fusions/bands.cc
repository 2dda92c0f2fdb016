#include "engine/compiler/passes/fusions/bands.h"

#include <algorithm>

#include "engine/graph/builder.h"
#include "engine/graph/work.h"
#include "ops/composites/bands.h"

namespace cameo {
namespace {

// An image of this many floats does not fit in L2 together with the next layer's image.
constexpr int64_t kLargeImage = 96 << 10;
// The weights of all the fused layers must fit in L2 together with the bands.
constexpr int64_t kMostWeights = 64 << 10;

// A model that accepts images of any size is usually given large ones.
constexpr int64_t kTypicalSide = 512;

using Run = std::vector<Node*>;

int64_t weight_count(const Node& layer) { return layer.inputs[kLayerWeights]->constant->size(); }

bool suits_bands(const Node& node) {
  const ConvLayer* layer = node.op.as<ConvLayer>();
  if (!layer || layer->conv.window.rank() != 2) return false;
  const Window& window = layer->conv.window;
  // Dense 3x3 convolutions gain more from Winograd's method, which takes whole images.
  const bool is_dense_3x3 = window.kernel == std::vector<int64_t>{3, 3} && element_count(window.strides) == 1 &&
                            layer->conv.groups == 1 && node.inputs[kLayerWeights]->constant->shape()[1] >= 16;
  return !is_dense_3x3 && !window.may_crop();
}

// Returns the layers from `first` on that are worth running together.
Run run_from(Node& first, Ints typical, int threads) {
  Run run{&first};
  for (int64_t weights = weight_count(first); run.size() < Bands::kMaxStages;) {
    const Value* image = run.back()->outputs[0];
    Node* next = image->only_reader();
    if (!next || image->readers.size() > 1 || next->inputs[kLayerData] != image || !suits_bands(*next)) break;
    weights += weight_count(*next);
    if (weights > kMostWeights || product(std::span(image->type.shape).subspan(1)).evaluate(typical) < kLargeImage ||
        next->outputs[0]->type.shape[1].evaluate(typical) < threads) {
      break;
    }
    run.push_back(next);
  }
  return run;
}

void fuse(const Run& run, Graph& graph, const Executors& executors) {
  Bands bands;
  Values inputs{run.front()->inputs[kLayerData]};
  for (const Node* layer : run) {
    bands.stages.push_back({*layer->op.as<ConvLayer>(), layer->outputs[0]->type.shape});
    inputs.insert(inputs.end(), layer->inputs.begin() + kLayerWeights, layer->inputs.end());
  }
  Node& last = *run.back();
  if (!executor_for(Node{bands, inputs, last.outputs}, executors)) return;
  graph.symbols().set_origin(run.front()->origin);
  Builder builder(graph, std::next(last.position));
  graph.replace(last.outputs[0], emit(bands, builder.exprs(inputs)).value());
  graph.erase_if_dead(last);
}

}  // namespace

void fuse_bands(Graph& graph, const Target& target) {
  if (!target.devices.empty()) return;
  const std::vector<int64_t> typical = typical_values(graph.symbols(), kTypicalSide);
  for (Node& node : graph.nodes()) {
    checkpoint(100);
    if (node.erased || !suits_bands(node)) continue;
    if (const Run run = run_from(node, typical, target.threads); run.size() > 1) fuse(run, graph, target.executors);
  }
  graph.sweep();
}

}  // namespace cameo
