#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/options.h"

namespace cameo::cli {

// Returns whether -i names a sound, and the graph is a decoder, for which that can only be meant for its task.
bool is_for_speech(const InputOptions& inputs, const std::function<ModelInfo()>& read_graph);

// Holds the sounds that the command is to transcribe, and prints or saves their text.
class Transcriber {
 public:
  // It may give `on_text` each new part of the text, if that is set.
  using OnText = std::function<void(size_t sound, std::string_view text)>;
  using Call = std::function<std::vector<NamedTensor>(const NamedTensor& files, const TextOptions& settings,
                                                      const OnText& on_text)>;

  // Throws if the flags do not suit the task, so that no model is loaded in vain.
  Transcriber(const InputOptions& inputs, const OutputOptions& outputs);

  // A sound that cannot be read is reported and left out. This throws for those only when all others are done.
  void run(const Call& call);

 private:
  void transcribe(const Call& call, std::span<const std::string> paths);
  void deliver(const std::string& path, const std::vector<NamedTensor>& outputs, size_t row);

  const OutputOptions& outputs_;
  const std::string extension_;
  TextOptions settings_;
  std::vector<std::string> paths_;
  std::string saved_;
  bool has_streamed_ = false;
};

}  // namespace cameo::cli
