#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cameo/tensor.h"

namespace cameo {

enum class Precision { kF32, kBf16, kInt8, kTf32 };

// An input that is fed from an output of the step before.
struct StatePair {
  std::string input;
  std::string output;

  // The value in a first step. Without one, the input's initializer serves, or else zeros. docs/serving.md says how
  // those get their shape.
  Tensor initial;

  // The shape of those zeros. An axis of -1 whose size the model does not show has size 1.
  std::optional<std::vector<int64_t>> shape;
};

struct ModelOptions {
  std::string device = "cpu";  // the preferred executors, between commas; `cpu`, then `reference`, run the rest
  Precision precision = Precision::kF32;
  bool optimize = true;
  int max_threads = 0;           // for one run; 0: all of the engine's
  std::vector<StatePair> state;  // beside those that are found from the usual names

  // If set, a usual name makes an input state only where this returns true.
  std::function<bool(const std::string& input)> may_be_state;

  // If set, the load calls this before it looks for a file, whether or not the file exists.
  std::function<void(const std::string& path)> before_reading;

  // A request to stop ends the load within milliseconds, with the error kCancelled.
  std::stop_token stop;
};

}  // namespace cameo
