#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "cameo/task.h"

// Some tasks take whole files, such as photos. Each file is one string of the task's first input.
namespace cameo::tasks {

inline constexpr std::string_view kImage = "image";
inline constexpr std::string_view kAudio = "audio";
inline constexpr std::string_view kTable = "table";

// Returns the name of the input that takes files, or nothing if the task takes text.
inline std::string_view file_input_of(const TaskInfo& task) {
  const std::string& name = task.inputs.front().name;
  return name == kImage || name == kAudio || name == kTable ? std::string_view(name) : "";
}

inline bool takes_files(const TaskInfo& task) { return !file_input_of(task).empty(); }

inline NamedTensor one_file(std::string_view input, std::string bytes) {
  Tensor files(DType::kString, {1});
  files.values<std::string>()[0] = std::move(bytes);
  return {std::string(input), std::move(files)};
}

}  // namespace cameo::tasks
