#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cameo/tensor.h"

namespace cameo {

enum class Precision { kF32, kBf16, kInt8, kTf32 };

// Names an input that is fed from an output of the previous step of a sequence.
struct StatePair {
  std::string input;
  std::string output;

  // This is the input's value in the first step. If it is not set, the input's initializer is used, or else zeros.
  // docs/serving.md says how the zeros get their shape.
  Tensor initial;

  // This declares the shape of those zeros. An axis of -1 gets size 1 if the model does not show its size.
  std::optional<std::vector<int64_t>> shape;
};

struct ModelOptions {
  // This lists the preferred executors, separated by commas. What they do not run goes to `cpu`, and then to
  // `reference`.
  std::string device = "cpu";
  Precision precision = Precision::kF32;
  bool optimize = true;
  // This limits the threads of one run. With 0, a run may use all of the engine's threads.
  int max_threads = 0;
  // These pairs are added to those that cameo finds by the names that exporters give to state.
  std::vector<StatePair> state;

  // If this is set, an input that is found by its name becomes state only if this function returns true for it.
  std::function<bool(const std::string& input)> may_be_state;

  // If this is set, the load calls it with each path before it looks for the file, whether or not the file exists.
  std::function<void(const std::string& path)> before_reading;

  // A request to stop ends the load within milliseconds, with the error kCancelled.
  std::stop_token stop;
};

}  // namespace cameo
