#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/model_location.h"

// These functions know how the hub lays out a model's folder. None of them fetches anything.
namespace cameo::tasks {

// Returns whether a path that a file or a server gave names something below the folder that it is relative to.
bool stays_inside(std::string_view path);

// Returns where in its folder a graph may be, best first. `variant` is empty, a suffix such as "quantized", or the path
// of an .onnx file.
std::vector<std::string> graph_paths(std::string_view variant);

// Optimum exports an encoder and a decoder as separate files. The decoder counts as the graph, and may be at these
// paths.
std::vector<std::string> decoder_paths(std::string_view variant);

// This is the `model_type` in the config.json of the only model that hears and has a task.
inline constexpr std::string_view kWhisperType = "whisper";

// Returns whether a task would join the decoder in this folder to its encoder. The graphs of other models for speech or
// pictures take only tensors, so each of them is a model of its own.
bool has_task_for_decoder(const std::string& folder);

// Returns the path of the encoder that would go with this decoder, if the file has a decoder's name.
std::optional<std::string> encoder_beside(const std::string& decoder);

// Likewise for the second graph of an unmerged decoder.
std::optional<std::string> with_past_beside(const std::string& decoder);

std::optional<std::string> find_graph(const std::string& folder, std::string_view variant = "");

// Returns whether the folder is one model as the hub has them: a graph, with a config.json or a tokenizer.
bool is_hub_folder(const std::string& folder);

// Finds the folder around a graph. The name is that of the file, or of the folder around a model.onnx.
ModelLocation location_of(const std::string& graph);

}  // namespace cameo::tasks
