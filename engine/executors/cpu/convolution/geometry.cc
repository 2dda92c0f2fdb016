#include "engine/executors/cpu/convolution/geometry.h"

namespace cameo::cpu {

Images::Images(const Window& window, const Call& call) : count(call.in[0].shape[0]) {
  for (int i = 0; i < window.rank(); ++i) {
    WindowAxis& axis = i + 1 == window.rank() ? x : y;  // GCC 12 miscompiles an assignment to the conditional itself.
    axis = {call.in[0].shape[i + 1],
            call.out[0].shape[i + 1],
            window.kernel[i],
            window.strides[i],
            window.dilations[i],
            window.pads_before[i].evaluate(call.symbols),
            window.pads_after[i].evaluate(call.symbols)};
  }
}

}  // namespace cameo::cpu
