#pragma once

#include <memory>
#include <optional>

#include "tasks/decoding/prefix_cache.h"

namespace cameo {
class Task;
}

namespace cameo::tasks {

// Holds what all generations of one model share: its loaded graphs, and the prefixes that it has computed.
class LanguageModel {
 public:
  // Loads the other graphs that the task needs. Returns null unless it is a DecodingTask.
  static std::unique_ptr<LanguageModel> load(Engine& engine, const Model& decoder, const Task& task,
                                             const ModelOptions& options);

  explicit LanguageModel(const Model& its_decoder) : decoder(its_decoder) {}

  const Model& decoder;
  std::optional<Model> encoder;
  std::optional<Model> decoder_with_past;  // If this is set, `decoder` makes only the first run of a text.
  PrefixCache prefixes;

  // If this is true, a text gets the same logits however it is divided into runs. Only then are prompts cut into
  // chunks, prefixes reused, and guesses checked.
  bool takes_chunks = false;
};

}  // namespace cameo::tasks
