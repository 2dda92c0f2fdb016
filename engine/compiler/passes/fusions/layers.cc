#include <algorithm>
#include <cmath>

#include "engine/compiler/passes/channels.h"
#include "engine/compiler/passes/exactness.h"
#include "engine/compiler/passes/rules.h"
#include "ops/composites/layers.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

using Residual = Epilogue::Residual;

constexpr const char* kRoundsDifferently = "it would round differently, where the result may be exact and tested";

Patch make_layer(Node& node, const Symbols&) {
  const Conv* conv = node.op.as<Conv>();
  if ((!conv && !node.op.as<MatMul>()) || node.outputs[0]->type.dtype != DType::kFloat32) return {};
  Value* weights = node.inputs[1];
  const bool transposed = !conv && weights->made_by<Transpose>();
  if (transposed) weights = weights->input(0);
  if (!weights->constant || weights->constant->size() == 0 || (!conv && weights->type.rank() != 2)) return {};
  return {[=, &node](Builder& b) {
    const Expr x = b.expr(node.inputs[0]);
    const Dim& channels = node.outputs[0]->type.shape.back();
    return emit(conv ? Op(ConvLayer{*conv}) : Op(Linear{transposed}),
                {x, b.expr(weights), per_channel(x.scalar(1), channels), per_channel(x.scalar(0), channels)});
  }};
}

const Epilogue* epilogue_of(const Value* value) {
  if (const Linear* linear = value->made_by<Linear>()) return &linear->epilogue;
  const ConvLayer* conv = value->made_by<ConvLayer>();
  return conv ? &conv->epilogue : nullptr;
}

// Returns a patch that rebuilds the layer that produces `result` with another epilogue, and perhaps other inputs.
Patch with_epilogue(Value* result, const Epilogue& epilogue, std::function<void(Builder&, Exprs&)> change_inputs = {}) {
  Node& layer = *result->producer;
  const Linear* linear = layer.op.as<Linear>();
  const Op op =
      linear ? Op(Linear{linear->transposed, epilogue}) : Op(ConvLayer{layer.op.as<ConvLayer>()->conv, epilogue});
  return {[op, &layer, change_inputs = std::move(change_inputs)](Builder& b) {
            Exprs inputs = b.exprs(layer.inputs);
            if (change_inputs) change_inputs(b, inputs);
            return emit(op, inputs);
          },
          {&layer}};
}

bool is_all(const Value* constant, float number) {
  const Tensor numbers = constant->constant->load();
  return std::ranges::all_of(numbers.values<float>(), [=](float value) { return value == number; });
}

// A layer has one scale and one bias, and rounds once after both. It can therefore absorb a first multiplication, a
// first addition or a scaling by a power of two, and still round just as the graph does. Anything else rounds
// differently, and could turn 49 / 49 into a little less than 1. That is safe unless the layer's sums may be exact and
// something downstream depends on their last bits.
bool may_fold(BinaryFn fn, const Value* result, const Value* other) {
  const bool scales = fn == BinaryFn::kMul || fn == BinaryFn::kDiv;
  int exponent = 0;
  if (scales && std::abs(std::frexp(other->scalar().value_or(0), &exponent)) == 0.5) return true;
  const Values& layer = result->producer->inputs;
  const auto is_bare = [&] {
    return layer.size() == kLayerResidual && layer[kLayerScale]->constant && layer[kLayerBias]->constant &&
           is_all(layer[kLayerScale], 1) && is_all(layer[kLayerBias], 0);
  };
  return (fn != BinaryFn::kDiv && is_bare()) || !may_be_tested(result) ||
         !has_few_bits(*layer[kLayerWeights]->constant);
}

// Tries to move `fn(result, other)` into the epilogue of the layer that produces `result`. A commutative function may
// have had its operands in either order.
Patch absorb_binary(BinaryFn fn, Value* result, Value* other, const Symbols& symbols) {
  Epilogue epilogue = *epilogue_of(result);
  const bool is_linear = !epilogue.clamps() && !epilogue.activation;
  const bool can_clamp = !epilogue.activation && epilogue.residual != Residual::kLast;
  const bool has_residual = epilogue.residual != Residual::kNone;
  const std::optional<double> bound = other->scalar();

  if ((fn == BinaryFn::kAdd || fn == BinaryFn::kSub) && is_linear && is_per_channel(*other, result->type)) {
    if (!may_fold(fn, result, other)) return {.near_miss = kRoundsDifferently};
    return with_epilogue(result, epilogue, [=](Builder& b, Exprs& in) {
      in[kLayerBias] = binary(fn, in[kLayerBias], per_channel(b.expr(other), in[kLayerBias].dim(0)));
    });
  }
  if ((fn == BinaryFn::kMul || (fn == BinaryFn::kDiv && std::isnormal(bound.value_or(0)))) && is_linear &&
      !has_residual && is_per_channel(*other, result->type)) {
    if (!may_fold(fn, result, other)) return {.near_miss = kRoundsDifferently};
    return with_epilogue(result, epilogue, [=](Builder& b, Exprs& in) {
      const Expr by = per_channel(b.expr(other), in[kLayerBias].dim(0));
      for (const int input : {kLayerScale, kLayerBias}) in[input] = binary(fn, in[input], by);
    });
  }
  if (fn == BinaryFn::kAdd && !has_residual && other != result && symbols.same(other->type.shape, result->type.shape) &&
      !other->made_by<Transpose>() && !other->made_by<Broadcast>()) {
    epilogue.residual = is_linear ? Residual::kFirst : Residual::kLast;
    return with_epilogue(result, epilogue, [=](Builder& b, Exprs& in) { in.push_back(b.expr(other)); });
  }
  if (fn == BinaryFn::kMax && bound && can_clamp && *bound >= epilogue.low && *bound <= epilogue.high) {
    epilogue.low = static_cast<float>(*bound);
    return with_epilogue(result, epilogue);
  }
  if (fn == BinaryFn::kMin && bound && can_clamp && *bound <= epilogue.high) {
    epilogue.high = static_cast<float>(*bound);
    return with_epilogue(result, epilogue);
  }
  return {};
}

Patch extend_epilogue(Node& node, const Symbols& symbols) {
  if (const Binary* binary = node.op.as<Binary>()) {
    for (int side = 0; side < (binary->commutative() ? 2 : 1); ++side) {
      Value* result = node.inputs[side];
      if (!epilogue_of(result) || result->only_reader() != &node) continue;
      if (Patch patch = absorb_binary(binary->fn, result, node.inputs[1 - side], symbols);
          patch.replacement || patch.near_miss) {
        return patch;
      }
    }
  } else if (const Activation* activation = node.op.as<Activation>(); activation && epilogue_of(node.inputs[0])) {
    Epilogue epilogue = *epilogue_of(node.inputs[0]);
    if (epilogue.activation || epilogue.residual == Residual::kLast) return {};
    epilogue.activation = activation->fn;
    return with_epilogue(node.inputs[0], epilogue);
  }
  return {};
}

}  // namespace

Rules layer_rules() { return {{"layer", make_layer}, {"epilogue", extend_epilogue, true}}; }

}  // namespace cameo
