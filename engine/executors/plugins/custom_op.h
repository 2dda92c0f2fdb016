#pragma once

#include "engine/executors/plugins/public_op.h"

namespace cameo {

// A plug-in's operator. The reference executor runs it on the host, unless a device bids for it.
struct CustomOp {
  static constexpr OpInfo kInfo{"Custom", OpClass::kOpaque};
  const cameo_operator* definition;
  std::shared_ptr<const PublicOp> shown;
  int outputs;
  Tensors constants;  // for each input, the elements that the shape rule may read

  auto attributes() const { return std::tie(*shown, outputs); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// The elements that a plug-in is shown of this value, if any.
Tensor shown_elements(const Value& value);

}  // namespace cameo
