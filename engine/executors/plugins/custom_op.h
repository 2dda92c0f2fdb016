#pragma once

#include "engine/executors/plugins/public_op.h"

namespace cameo {

// This op is an operator that a plug-in defines. The reference executor runs it on the host, unless a device bids for
// it.
struct CustomOp {
  static constexpr OpInfo kInfo{"Custom", OpClass::kOpaque};
  const cameo_operator* definition;
  std::shared_ptr<const PublicOp> shown;
  int outputs;
  Tensors constants;  // Each input has here the elements that infer() may read, if any.

  auto attributes() const { return std::tie(*shown, outputs); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Returns the elements of this value that a plug-in is shown. Only a small constant has any.
Tensor shown_elements(const Value& value);

}  // namespace cameo
