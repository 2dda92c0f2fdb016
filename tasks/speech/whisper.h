#pragma once

#include <optional>
#include <string>

#include "tasks/decoding/decoder_graphs.h"
#include "tasks/decoding/decoding.h"
#include "tasks/speech/mel_filters.h"
#include "tasks/speech/vocabulary.h"

namespace cameo::tasks {

// Holds what a request asks of Whisper.
struct SpeechSettings {
  std::optional<int32_t> language;  // Without this token, the language is detected.
  int32_t task = 0;
  TokenIds prompt;  // This is the text that seems to come before each window.
  double temperature = 0;
  bool wants_times = false;
};

// This is the task of transcribing speech, or translating it into English. Its jobs have a Transcription for each file.
class Whisper : public DecodingTask {
 public:
  struct Encoder {
    std::string path;
    Port features;
    GraphOutput states;
  };

  // `settings` is the model's generation_config.json.
  Whisper(const Candidate& model, JsonView settings, const GraphOutput& logits);

  Graphs graphs() const override { return {encoder.path, decoder.path_with_past()}; }

  const MelFilters filters;
  const Encoder encoder;
  const DecoderGraphs decoder;
  const Vocabulary vocabulary;
  const bool is_multilingual;

 private:
  std::unique_ptr<Job> prepare(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const override;
  void read_defaults(JsonView settings);
  SpeechSettings read_settings(const Parameters& parameters) const;
  int32_t task_named(std::string_view name) const;
  TokenIds tokens_of_prompt(std::string_view text) const;

  SpeechSettings defaults_;
  Parameters lacked_settings_;  // These are the config's values for kSettingsThatSpeechLacks.
};

}  // namespace cameo::tasks
