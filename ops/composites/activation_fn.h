#pragma once

namespace cameo {

enum class ActivationFn { kGelu, kGeluTanh, kSilu, kHardSwish };

}  // namespace cameo
