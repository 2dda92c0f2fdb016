#pragma once

#include <string_view>

#include "tasks/text/text_model.h"

namespace cameo::tasks {

enum class Activation { kNone, kSigmoid, kSoftmax };

// Reads the parameters `raw_scores` and `function_to_apply`.
Activation read_activation(const Parameters& parameters, Activation usual);

void activate(std::span<float> scores, Activation activation);

// Collects a score for each class from each run. Classifiers and rerankers share it.
class ScoringJob : public Job {
 public:
  ScoringJob(int64_t row_count, int64_t classes, const GraphOutput& logits, Activation activation);

  void read(size_t run, std::span<const Tensor> outputs) override;

 protected:
  std::span<float> scores_of(size_t row) { return scores_.values<float>().subspan(row * classes_, classes_); }

  Tensor scores_;

 private:
  const int64_t classes_;
  const GraphOutput& logits_;
  const Activation activation_;
};

}  // namespace cameo::tasks
