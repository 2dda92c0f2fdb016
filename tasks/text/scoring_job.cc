#include "tasks/text/scoring_job.h"

#include <algorithm>
#include <cmath>

namespace cameo::tasks {

Activation read_activation(const Parameters& parameters, Activation usual) {
  const std::string name = parameters.text("function_to_apply").value_or("default");
  if (name == "none" || parameters.flag("raw_scores").value_or(false)) return Activation::kNone;
  if (name == "sigmoid") return Activation::kSigmoid;
  if (name == "softmax") return Activation::kSoftmax;
  if (name != "default") reject("function_to_apply must be 'sigmoid', 'softmax' or 'none'");
  return usual;
}

void activate(std::span<float> scores, Activation activation) {
  if (activation == Activation::kSoftmax) softmax(scores);
  if (activation != Activation::kSigmoid) return;
  for (float& score : scores) score = 1 / (1 + std::exp(-score));
}

ScoringJob::ScoringJob(int64_t row_count, int64_t classes, const GraphOutput& logits, Activation activation)
    : scores_(DType::kFloat32, {row_count, classes}), classes_(classes), logits_(logits), activation_(activation) {
  rows = row_count;
}

void ScoringJob::read(size_t run, std::span<const Tensor> outputs) {
  const std::span<float> scores = scores_of(run);
  std::ranges::copy(logits_.in(outputs, {1, classes_}).values<float>(), scores.begin());
  activate(scores, activation_);
}

}  // namespace cameo::tasks
