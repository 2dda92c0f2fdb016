#include "engine/executors/cpu/convolution/geometry.h"

namespace cameo::cpu {

Images::Images(const Window& window, const Call& call) : count(call.in[0].shape[0]) {
  for (int i = 0; i < window.rank(); ++i) {
    Sweep& sweep = i + 1 == window.rank() ? x : y;  // GCC 12 miscompiles an assignment to the conditional itself.
    sweep = {call.in[0].shape[i + 1],
             call.out[0].shape[i + 1],
             window.kernel[i],
             window.strides[i],
             window.dilations[i],
             window.pads_before[i].evaluate(call.symbols),
             window.pads_after[i].evaluate(call.symbols)};
  }
}

int64_t row_pitch(const View& view) {
  for (int axis = view.rank() - 2; axis >= 0; --axis) {
    if (view.shape[axis] != 1) return view.strides[axis];
  }
  return view.rank() > 0 ? view.shape.back() : 1;
}

}  // namespace cameo::cpu
