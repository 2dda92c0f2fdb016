#include "engine/runtime/best_logits.h"

#include <algorithm>

#include "engine/runtime/last_position.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/order.h"

namespace cameo {
namespace {

Tensor scattered(const Tensor& best, const Tensor& ids, Ints shape) {
  Tensor logits(DType::kFloat32, {shape.begin(), shape.end()});
  const std::span<float> all = logits.values<float>();
  std::ranges::fill(all, -INFINITY);
  for (int64_t i = 0; i < best.size(); ++i) {
    all[i / best.shape().back() * shape.back() + ids.values<int64_t>()[i]] = best.values<float>()[i];
  }
  return logits;
}

}  // namespace

std::optional<BestLogits> BestLogits::find(const ModelInfo& info, const StateMap& state) {
  const auto logits = std::ranges::find(info.outputs, "logits", &Port::name);
  if (state.pairs().empty() || logits == info.outputs.end()) return std::nullopt;
  const int index = static_cast<int>(logits - info.outputs.begin());
  const bool is_narrow_float = is_float(logits->dtype) && logits->dtype != DType::kFloat64;
  const bool has_positions = logits->shape && logits->shape->size() == kRankWithPositions;
  if (!is_narrow_float || !has_positions || state.is_output(index)) return std::nullopt;
  return BestLogits(index, logits->dtype, info.outputs.size());
}

Subgraph BestLogits::added_to(Subgraph model) const {
  model.body = [body = std::move(model.body), index = logits_](Builder& builder, const Exprs& inputs) {
    Exprs results = body(builder, inputs);
    // Logits whose rank only a run can tell are passed on whole, with an empty shape to say so.
    if (results[index].rank() != kRankWithPositions) {
      results.insert(results.end(), {results[index], builder.size_values({}), builder.size_values({})});
      return results;
    }
    const Expr logits = cast(results[index], DType::kFloat32);
    const Expr ids = emit(TopK{min(logits.dim(-1), Request::kBestLogits), true}, {logits});
    const Expr rows = reshape(builder.iota(logits.dim(0) * logits.dim(1)), {logits.dim(0), logits.dim(1), 1});
    const Expr places = emit(Locate{logits.dim(2)}, {rows, ids});
    const Expr best = gather(reshape(logits, {product(logits.shape())}), places, 0);
    results.insert(results.end(), {best, ids, builder.size_values(logits.shape())});
    return results;
  };
  return model;
}

void BestLogits::select(bool best_only, std::vector<bool>& wanted) const {
  wanted.resize(own_outputs_, true);
  wanted.resize(own_outputs_ + kOutputs, best_only && wanted[logits_]);
  if (best_only) wanted[logits_] = false;
}

void BestLogits::restore(Invocation& invocation) const {
  Tensors& outputs = invocation.outputs;
  if (invocation.wants(own_outputs_)) {
    const Tensor &best = outputs[own_outputs_], &ids = outputs[own_outputs_ + 1], &shape = outputs[own_outputs_ + 2];
    outputs[logits_] = shape.size() == 0 ? best : scattered(best, ids, shape.values<int64_t>()).cast(dtype_);
  }
  outputs.resize(own_outputs_);
}

}  // namespace cameo
