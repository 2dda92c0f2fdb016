#include "tasks/speech/draft.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "tasks/support/errors.h"

namespace cameo::tasks {
namespace {

constexpr float kBanned = -INFINITY;

// Bans those of the tokens [first, last) that the model has.
void ban(std::span<float> logits, int64_t first, int64_t last = INT64_MAX) {
  last = std::min(last, std::ssize(logits));
  if (first < last) std::ranges::fill(logits.subspan(first, last - first), kBanned);
}

void ban(std::span<float> logits, const TokenIds& ids) {
  for (const int64_t id : ids) ban(logits, id, id + 1);
}

Settings sampling_at(double temperature) {
  Settings settings;
  settings.samples = true;
  settings.temperature = temperature;
  return settings;
}

}  // namespace

Draft::Draft(const Vocabulary& vocabulary, bool has_times, double temperature, uint64_t seed)
    : vocabulary_(vocabulary),
      has_times_(has_times),
      settings_(sampling_at(temperature)),
      sampler_(settings_, seed, 0) {}

void Draft::advance(std::span<float> logits) {
  ban(logits, vocabulary_.suppressed);
  if (tokens_.empty()) ban(logits, vocabulary_.suppressed_at_first);
  ban(logits, vocabulary_.end + 1, has_times_ ? vocabulary_.first_time : INT64_MAX);
  if (has_times_) keep_times_in_order(logits);

  const float normalizer = log_normalizer(logits);
  if (!std::isfinite(normalizer)) fail(ErrorCode::kInvalidModel, "the decoder gave NaN or infinity");
  const int32_t id = sampler_.choose(logits);
  total_logprob_ += logits[id] - normalizer;
  has_ended_ = id == vocabulary_.end;
  if (!has_ended_) tokens_.push_back(id);
}

// Each phrase lies between the time at which it starts and a later one at which it ends.
void Draft::keep_times_in_order(std::span<float> logits) const {
  const int32_t first_time = vocabulary_.first_time;
  if (tokens_.empty()) {
    ban(logits, 0, first_time);
    if (vocabulary_.latest_first_time) ban(logits, first_time + *vocabulary_.latest_first_time + 1);
    return;
  }
  const auto is_time = [&](int32_t id) { return vocabulary_.is_time(id); };
  const auto latest = std::find_if(tokens_.rbegin(), tokens_.rend(), is_time);
  if (latest != tokens_.rbegin()) {
    ban(logits, first_time, *latest + 1);
  } else if (tokens_.size() == 1 || is_time(latest[1])) {
    return ban(logits, first_time);
  } else {
    ban(logits, 0, vocabulary_.end);
    ban(logits, first_time, *latest);
  }
  // Neighbouring times share their likelihood, so together they compete with each token of text.
  if (log_normalizer(logits.subspan(first_time)) > std::ranges::max(logits.first(first_time))) {
    ban(logits, 0, first_time);
  }
}

double Draft::compression_ratio() const {
  const std::string text = vocabulary_.decode(tokens_);
  uLongf size = compressBound(text.size());
  std::vector<Bytef> compressed(size);
  if (compress(compressed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

}  // namespace cameo::tasks
