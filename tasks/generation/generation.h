#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tasks/generation/sequence.h"

namespace cameo::tasks {

// A Generation is the job of one request to a generator. It has a sequence for each reply.
class Generation : public DecodingJob {
 public:
  // This reserves the memory that the replies' text can come to need, so that none fails for it later.
  Generation(const Generator& generator, GenerationRequest its_request);

  std::vector<Tensor> finish() override;

  const GenerationRequest request;
  std::optional<Automaton> automaton;
  std::deque<Sequence> sequences;
};

}  // namespace cameo::tasks
