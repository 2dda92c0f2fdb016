#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tasks/speech/draft.h"
#include "tasks/speech/spectrogram.h"
#include "tasks/speech/transcript.h"
#include "tasks/speech/whisper.h"

namespace cameo::tasks {

// Takes Whisper through one sound, a window at a time. Each window is encoded once, and drafted until a draft is good
// enough. The next starts where the last whole phrase of that draft ended.
class Transcription : public Decoding {
 public:
  Transcription(const Whisper& whisper, const SpeechSettings& settings, std::string_view sound_file, size_t index);

  double seconds() const { return spectrogram_.seconds(); }
  const std::vector<Segment>& segments() const { return segments_; }
  std::string text() const;

  // Returns the language's code. It is empty if none was given and no speech was heard.
  std::string language() const;

  bool is_finished() const override { return seek_ >= spectrogram_.frames(); }
  bool has_made_tokens() const override { return !segments_.empty(); }

  void resume(LanguageModel& model, size_t /*tenant*/) override { model_ = &model; }
  const Model& next_graph() const override;
  int64_t next_run_size() const override;
  void prepare(Request& run, bool may_guess) override;

  // The part has the text of a whole window, or none.
  Completion read(const Request& run) override;

  // It will begin its window again, and come to the same text.
  void set_aside() override;

 private:
  bool is_empty_window() const;
  void start_window(int64_t seek);
  void start_draft(double temperature);
  void read_start(std::span<const float> logits);
  Completion judge_draft();
  void leave_wordless_window();
  Completion part_from(size_t first_segment);
  int64_t keep_best();
  void add_segment(std::span<const int32_t> tokens);

  const Whisper& whisper_;
  const Vocabulary& vocabulary_;
  const SpeechSettings& settings_;
  const size_t index_;
  const Spectrogram spectrogram_;
  bool has_times_;
  const LanguageModel* model_ = nullptr;

  std::optional<int32_t> language_;
  std::vector<Segment> segments_;
  std::string unsent_space_;  // This ends the text so far, and is streamed only if more words follow.

  // These are for the current window.
  int64_t seek_ = 0;
  Tensor encoded_;
  double no_speech_ = 0;
  std::unique_ptr<Draft> best_;  // This is the best of the drafts that have ended.

  // These are for its current draft.
  std::unique_ptr<Draft> draft_;
  TokenIds tokens_;    // The decoder reads these: the prompt, the start, the instructions, and then the draft's own.
  int64_t start_ = 0;  // This many tokens reach to the start, whose logits tell the language and whether anyone speaks.
  int64_t read_ = 0;   // The decoder has read this many.
  DecoderCache cache_;
};

}  // namespace cameo::tasks
