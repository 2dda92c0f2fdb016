#pragma once

#include <fmt/core.h>

#include "cameo/error.h"

namespace cameo {

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::vformat(format, fmt::make_format_args(args...)));
}

// For the rules of the op set: a graph that breaks one is an invalid model.
template <typename... Args>
void expect(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Error(ErrorCode::kInvalidModel, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace cameo
