#pragma once

#include <CLI/CLI.hpp>
#include <map>
#include <string>

#include "cameo/model.h"

namespace cameo::cli {

// The flags of every subcommand that loads a model.
inline void add_engine_flags(CLI::App& command, int& threads, ModelOptions& options) {
  constexpr int kMostThreads = 4096;
  static const std::map<std::string, Precision> kPrecisions = {
      {"f32", Precision::kF32}, {"bf16", Precision::kBf16}, {"int8", Precision::kInt8}};
  const auto set_precision = [&options](const std::string& name) { options.precision = kPrecisions.at(name); };

  command.add_option("--threads", threads, "Default: the CPUs that this process may use")
      ->check(CLI::Range(1, kMostThreads))
      ->option_text("N");
  command.add_option("--device", options.device, "The preferred executor: cpu (the default) or reference")
      ->option_text("NAME");
  command.add_option_function<std::string>("--precision", set_precision, "Default: f32, as the model says")
      ->check(CLI::IsMember(kPrecisions))
      ->option_text("f32|bf16|int8");
  command.add_flag_callback(
      "--no-optimize", [&options] { options.optimize = false; }, "No rewrites beyond what running needs");
}

}  // namespace cameo::cli
