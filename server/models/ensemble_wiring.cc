#include "server/models/ensemble_wiring.h"

#include <algorithm>
#include <map>
#include <set>

#include "server/diagnostics/errors.h"
#include "server/models/shapes.h"

namespace cameo::server {
namespace {

// What one model says of an ensemble's tensor.
struct Claim {
  std::string model;
  DType dtype = DType::kUndefined;
  std::optional<Shape> shape;  // Only a config's word counts, since a file's may be a mere hint.
  bool has_rows = false;

  Shape dims() const { return {shape->begin() + has_rows, shape->end()}; }
};

class Claims {
 public:
  void add(const std::string& tensor, const std::string& model, const TensorSpec& spec, const Shape& shape,
           bool has_rows) {
    Claim claim{model, spec.dtype, std::nullopt, has_rows};
    if (spec.origin == TensorSpec::Origin::kConfig) claim.shape = shape;
    const Claim& first = first_.try_emplace(tensor, claim).first->second;
    if (first.dtype != claim.dtype) {
      fail(ErrorCode::kInvalidModel, "ensemble tensor '{}' is {} for '{}', but {} for '{}'", tensor,
           name_of(first.dtype), first.model, name_of(claim.dtype), model);
    }
    if (!claim.shape) return;
    const Claim& shaped = first_with_shape_.try_emplace(tensor, claim).first->second;
    if (!overlap(*shaped.shape, *claim.shape) && !overlap(shaped.dims(), claim.dims())) {
      fail(ErrorCode::kInvalidModel, "ensemble tensor '{}' has shape {} for '{}', but {} for '{}'", tensor,
           cameo::to_string(*shaped.shape), shaped.model, cameo::to_string(*claim.shape), model);
    }
  }

 private:
  std::map<std::string, Claim> first_;
  std::map<std::string, Claim> first_with_shape_;
};

}  // namespace

std::vector<const EnsembleStep*> ordered_steps(const ModelSpec& ensemble) {
  std::set<std::string> known;
  for (const TensorSpec& input : ensemble.signature.inputs) known.insert(input.name);

  std::vector<const EnsembleStep*> steps;
  steps.reserve(ensemble.steps.size());
  for (const EnsembleStep& step : ensemble.steps) steps.push_back(&step);
  for (auto next = steps.begin(); next != steps.end(); ++next) {
    const auto ready = std::find_if(next, steps.end(), [&](const auto* step) { return step->reads_only(known); });
    if (ready == steps.end()) {
      fail(ErrorCode::kInvalidModel, "the step for '{}' reads a tensor that no input or earlier step gives",
           (*next)->model);
    }
    std::rotate(next, ready, ready + 1);
    for (const auto& [own, name] : (*next)->outputs) {
      if (!known.insert(name).second) fail(ErrorCode::kInvalidModel, "ensemble tensor '{}' is written twice", name);
    }
  }
  for (const TensorSpec& output : ensemble.signature.outputs) {
    if (!known.contains(output.name)) fail(ErrorCode::kInvalidModel, "no step gives output '{}'", output.name);
  }
  return steps;
}

void check_members(const ModelSpec& ensemble, const std::vector<ServablePtr>& members) {
  Claims claims;
  const ModelSignature& whole = ensemble.signature;
  for (const auto* specs : {&whole.inputs, &whole.outputs}) {
    for (const TensorSpec& spec : *specs) {
      claims.add(spec.name, ensemble.name, spec, spec.model_shape.value_or(spec.shape), whole.max_batch_size > 0);
    }
  }
  for (size_t i = 0; i < members.size(); ++i) {
    const EnsembleStep& step = ensemble.steps[i];
    const ModelSignature& member = members[i]->spec().signature;
    const auto check = [&](const auto& names, const std::vector<TensorSpec>& specs, std::string_view kind) {
      for (const auto& [own, name] : names) {
        const auto spec = std::ranges::find(specs, own, &TensorSpec::name);
        if (spec == specs.end()) {
          fail(ErrorCode::kInvalidModel,
               "model '{}' has no {} '{}'; each key of {}_map names a tensor of the step's model", step.model, kind,
               own, kind);
        }
        claims.add(name, step.model, *spec, spec->shape, member.max_batch_size > 0);
      }
    };
    check(step.inputs, member.inputs, "input");
    check(step.outputs, member.outputs, "output");
    for (const TensorSpec& input : member.inputs) {
      if (input.optional || step.inputs.contains(input.name)) continue;
      fail(ErrorCode::kInvalidModel, "input '{}' of model '{}' is not in the step's input_map", input.name, step.model);
    }
  }
}

}  // namespace cameo::server
