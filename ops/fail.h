#pragma once

#include <fmt/core.h>

#include "cameo/error.h"

namespace cameo {

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::vformat(format, fmt::make_format_args(args...)));
}

// Checks a rule of the op set, and throws kInvalidModel if the graph breaks it.
template <typename... Args>
void expect(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Error(ErrorCode::kInvalidModel, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace cameo
