#pragma once

namespace cameo {

enum class ActivationFn { kGelu, kGeluTanh, kSilu };

}  // namespace cameo
