#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "cameo/error.h"

namespace cameo {

template <typename... Args>
Error bad_input(fmt::format_string<Args...> message, Args&&... args) {
  return {ErrorCode::kInvalidInput, fmt::format(message, std::forward<Args>(args)...)};
}

// Calls `action`, and puts `place` before the message of any Error that it throws.
template <typename Action>
auto within(const std::string& place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace cameo
