#include "tasks/speech/transcription.h"

#include <algorithm>
#include <cmath>

#include "tasks/decoding/language_model.h"
#include "tasks/speech/silence.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

constexpr int64_t kWindowFrames = Spectrogram::kWindowFrames;

// These are the thresholds of Whisper's paper, in section 4.5.
constexpr double kMostCompression = 2.4;
constexpr double kLeastLogprob = -1;
constexpr double kMostNoSpeech = 0.6;
constexpr int kRetries = 5;  // Each is hotter than the one before, and the last has a temperature of 1.

// The model often takes a window for empty if speech begins in its last moments. The next one hears them again.
constexpr int64_t kOverlapFrames = 5 * Spectrogram::kFramesPerSecond;

bool is_repetitive(const Draft& draft) { return draft.compression_ratio() > kMostCompression; }

bool is_better(const Draft& a, const Draft& b) {
  return std::pair(!is_repetitive(a), a.mean_logprob()) > std::pair(!is_repetitive(b), b.mean_logprob());
}

}  // namespace

Transcription::Transcription(const Whisper& whisper, const SpeechSettings& settings, std::string_view sound_file,
                             size_t index)
    : whisper_(whisper),
      vocabulary_(whisper.vocabulary),
      settings_(settings),
      index_(index),
      spectrogram_(sound_file, whisper.filters),
      has_times_(settings.wants_times || spectrogram_.frames() > kWindowFrames) {
  start_window(0);
}

std::string Transcription::text() const {
  std::string text;
  for (const Segment& segment : segments_) text += segment.text;
  return std::string(trimmed(text));
}

std::string Transcription::language() const { return language_ ? vocabulary_.languages.at(*language_) : ""; }

// A sound of under a second may be steady because it is one word, so the model must judge it.
bool Transcription::is_empty_window() const {
  const bool is_brief = spectrogram_.frames() - seek_ < Spectrogram::kFramesPerSecond;
  return is_silent(spectrogram_, seek_) || (!is_brief && is_steady(spectrogram_, seek_));
}

void Transcription::start_window(int64_t seek) {
  for (seek_ = seek; !is_finished() && is_empty_window();) seek_ += kWindowFrames;
  // A language that was detected in a window with no speech means nothing.
  if (segments_.empty()) language_ = settings_.language;
  encoded_ = {};
  best_.reset();
  start_draft(settings_.temperature);
}

void Transcription::start_draft(double temperature) {
  // The seed makes the same sound give the same text every time.
  draft_ = std::make_unique<Draft>(vocabulary_, has_times_, temperature, seek_);
  // A prompt would sway the detection of the language, so it waits until that is known.
  tokens_ = language_ ? settings_.prompt : TokenIds();
  tokens_.push_back(vocabulary_.start);
  start_ = std::ssize(tokens_);
  read_ = 0;
  cache_ = {};
}

void Transcription::set_aside() {
  if (!is_finished()) start_window(seek_);
}

const Model& Transcription::next_graph() const {
  return encoded_ ? whisper_.decoder.next_graph(*model_, cache_) : *model_->encoder;
}

int64_t Transcription::next_run_size() const {
  if (!encoded_) return kWindowFrames / Vocabulary::kFramesPerTime;
  // A decoder that has a cache may be exported to add only one token at a time to it.
  return read_ == 0 ? start_ : whisper_.decoder.has_cache() ? 1 : std::ssize(tokens_);
}

void Transcription::prepare(Request& run, bool /*may_guess*/) {
  if (!encoded_) {
    const Whisper::Encoder& encoder = whisper_.encoder;
    run.inputs = {{encoder.features.name, spectrogram_.window(seek_).cast(encoder.features.dtype)}};
    run.wanted = {encoder.states.name};
    return;
  }
  const int64_t cached = whisper_.decoder.has_cache() ? read_ : 0;
  whisper_.decoder.prepare({std::span(tokens_).subspan(cached, next_run_size()), cached, 1, encoded_}, cache_, run);
}

Completion Transcription::read(const Request& run) {
  if (!encoded_) {
    encoded_ = whisper_.encoder.states.in(run.outputs, {1, -1, -1});
    return {};
  }
  read_ = (whisper_.decoder.has_cache() ? read_ : 0) + next_run_size();
  Tensor logits = whisper_.decoder.read(run, 1, cache_);
  if (logits.size() <= vocabulary_.first_time) fail(ErrorCode::kInvalidModel, "the decoder has no logits for times");
  if (read_ == start_) read_start(logits.values<float>());
  if (read_ < std::ssize(tokens_)) return {};

  draft_->advance(logits.values<float>());
  if (draft_->has_ended() || read_ + 1 == whisper_.info().max_tokens) return judge_draft();
  tokens_.push_back(draft_->tokens().back());
  return {};
}

void Transcription::read_start(std::span<const float> logits) {
  if (!language_) {
    const auto logit_of = [&](const auto& language) { return logits[language.first]; };
    language_ = std::ranges::max_element(vocabulary_.languages, {}, logit_of)->first;
    if (!settings_.prompt.empty()) return start_draft(draft_->temperature());
  }
  no_speech_ = std::exp(logits[vocabulary_.no_speech] - log_normalizer(logits));
  if (!std::isfinite(no_speech_)) fail(ErrorCode::kInvalidModel, "the decoder gave NaN or infinity");
  if (whisper_.is_multilingual) tokens_.insert(tokens_.end(), {*language_, settings_.task});
  if (!has_times_) tokens_.push_back(vocabulary_.no_times);
}

Completion Transcription::judge_draft() {
  const double temperature = draft_->temperature();
  if (!best_ || is_better(*draft_, *best_)) best_ = std::move(draft_);
  const bool is_unlikely = best_->mean_logprob() < kLeastLogprob;
  if (no_speech_ > kMostNoSpeech && (is_unlikely || is_faint(spectrogram_, seek_) || is_steady(spectrogram_, seek_))) {
    leave_wordless_window();
    return {};
  }
  if (settings_.temperature == 0 && temperature < 1 && (is_unlikely || is_repetitive(*best_))) {
    start_draft((std::round(temperature * kRetries) + 1) / kRetries);
    return {};
  }
  // In some languages, a window's text takes more tokens than the decoder holds. Only times can say where to go on.
  if (!has_times_ && !best_->has_ended() && !is_repetitive(*best_)) {
    has_times_ = true;
    best_.reset();
    start_draft(settings_.temperature);
    return {};
  }

  const size_t earlier = segments_.size();
  const int64_t covered = keep_best();
  segments_.size() == earlier&& covered == kWindowFrames ? leave_wordless_window() : start_window(seek_ + covered);
  return part_from(earlier);
}

void Transcription::leave_wordless_window() {
  const int64_t end = seek_ + kWindowFrames;
  start_window(end < spectrogram_.frames() ? end - kOverlapFrames : end);
}

// The parts must add up to the whole text, which has no white space at either end.
Completion Transcription::part_from(size_t first_segment) {
  Completion part{.index = index_};
  if (first_segment == segments_.size()) return part;
  part.text = std::move(unsent_space_);
  for (const Segment& segment : std::span(segments_).subspan(first_segment)) {
    part.text += segment.text;
    part.usage.completion_tokens += std::ssize(segment.tokens);
  }
  const std::string_view words = trimmed(part.text);
  const size_t start = words.data() - part.text.data(), end = start + words.size();
  unsent_space_ = part.text.substr(end);
  part.text.resize(end);
  if (first_segment == 0) part.text.erase(0, start);
  return part;
}

// Adds the best draft's whole phrases to the segments, and returns how many frames they cover.
int64_t Transcription::keep_best() {
  const auto are_times = [&](int32_t a, int32_t b) { return vocabulary_.is_time(a) && vocabulary_.is_time(b); };
  std::span<const int32_t> rest = best_->tokens();
  int64_t covered = 0;
  for (auto end = rest.begin(); (end = std::ranges::adjacent_find(rest, are_times)) != rest.end();) {
    covered = vocabulary_.frame_of(*end);
    add_segment({rest.begin(), end + 1});
    rest = {end + 1, rest.end()};
  }
  // A phrase that has begun but has no end goes on past the window, so the next window must hear it whole.
  if (covered > 0 && (rest.size() == 1 || !vocabulary_.is_time(rest.back()))) return covered;
  add_segment(rest);
  return kWindowFrames;
}

void Transcription::add_segment(std::span<const int32_t> tokens) {
  std::string text = vocabulary_.decode(tokens);
  if (trimmed(text).empty()) return;
  const auto seconds_at = [&](int32_t token, int64_t frame_without_time) {
    const int64_t frame = seek_ + (vocabulary_.is_time(token) ? vocabulary_.frame_of(token) : frame_without_time);
    return static_cast<double>(std::min(frame, spectrogram_.frames())) / Spectrogram::kFramesPerSecond;
  };
  segments_.push_back({.seek = seek_,
                       .start = seconds_at(tokens.front(), 0),
                       .end = seconds_at(tokens.back(), kWindowFrames),
                       .text = std::move(text),
                       .tokens = {tokens.begin(), tokens.end()},
                       .temperature = best_->temperature(),
                       .avg_logprob = best_->mean_logprob(),
                       .compression_ratio = best_->compression_ratio(),
                       .no_speech_prob = no_speech_});
}

}  // namespace cameo::tasks
