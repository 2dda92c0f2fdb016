#pragma once

#include "ops/op.h"

namespace cameo {

// Copies its input. The planner adds this op where a kernel cannot take a view as it is.
struct Copy {
  static constexpr OpInfo kInfo{"Copy", OpClass::kGather, kAnyStrides};

  Types infer(const Types& in, Symbols&) const { return {in[0]}; }
  void evaluate(const Call& call) const { copy(call.in[0], call.out[0]); }
};

struct Concat {
  static constexpr OpInfo kInfo{"Concat", OpClass::kGather, kAnyStrides};
  int axis;

  auto attributes() const { return std::tie(axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;

  // Calls `visit(input, its place in the output)` for each input that was not computed in that place already.
  template <typename Visit>
  void for_each_part(const Call& call, Visit visit) const {
    View place = call.out[0];
    for (const View& input : call.in) {
      place.shape = input.shape;
      if (input.data != place.data && input.size() > 0) visit(input, place);
      place.data = place.at(input.shape[axis] * place.strides[axis]);
    }
  }
};

// Takes entries along an axis, as numpy.take does. The inputs are the data and the int64 indices. A negative index
// counts from the end, and one out of range is an error.
struct Gather {
  static constexpr OpInfo kInfo{"Gather", OpClass::kGather};
  int axis;

  auto attributes() const { return std::tie(axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Returns the position that `index`, which may be negative, means on an axis of this length. Throws if it is out of
// range.
int64_t checked_index(int64_t index, int64_t length);

}  // namespace cameo
