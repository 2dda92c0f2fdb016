#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/model_info.h"
#include "cameo/tensor.h"
#include "clients/cli/options.h"

// These functions turn sound files into a model's input, and its output into a sound file.
namespace cameo::cli {

// This includes the formats that cameo cannot read, so that their files are refused with the cure.
bool is_sound(std::string_view extension);

// Holds what a model's files and the flags say about its sound. The path is empty for a model on a server.
struct SoundModel {
  // Throws if nothing says what the rate is.
  int sample_rate() const;

  const ModelInfo& info;
  const std::string& path;
  std::optional<int> given_rate;
};

// Returns the samples in the shape of `port`, or the features that the model's preprocessor_config.json describes.
Tensor read_sound(std::string_view file, const Port& port, const SoundModel& model);

// Gives the options the model's rate if they name a sound file, so that a missing rate shows before the model runs.
OutputOptions with_sample_rate(OutputOptions options, const SoundModel& model);

// Returns the first output of floats as a WAV file.
std::string as_wav(const std::vector<Port>& ports, const std::vector<Tensor>& values, int sample_rate);

}  // namespace cameo::cli
