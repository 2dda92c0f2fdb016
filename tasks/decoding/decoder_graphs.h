#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tasks/decoding/graph_inputs.h"
#include "tasks/text/text_model.h"

namespace cameo::tasks {

class LanguageModel;

// Holds what a decoder keeps between the runs of one text.
struct DecoderCache {
  SequenceState state;
  bool has_begun = false;
  std::vector<NamedTensor> handed_over;  // These are the caches from a pair's first graph that `state` does not hold.
};

// Knows how to run a decoder. That is one graph, or Optimum's pair: decoder_model makes the first run of a text, and
// hands its caches over to decoder_with_past_model for the others.
class DecoderGraphs {
 public:
  // Throws if a graph has an input that decoding cannot fill.
  DecoderGraphs(const Candidate& model, GraphOutput logits);

  // Without a cache, each run takes the whole text.
  bool has_cache() const { return with_past_ || inputs_.has_cache(); }
  bool takes_chunks() const { return takes_chunks_; }

  // This is empty unless the decoder is a pair.
  std::string path_with_past() const { return with_past_ ? with_past_->path : ""; }

  const Model& next_graph(const LanguageModel& model, const DecoderCache& cache) const;
  void prepare(const Feed& feed, DecoderCache& cache, Request& run) const;

  // Takes a run that succeeded, and returns its logits with the shape [1, rows, vocabulary].
  Tensor read(const Request& run, int64_t rows, DecoderCache& cache) const;

 private:
  struct Handover {
    std::string output;
    size_t output_index;
    std::string input;
    bool is_state;  // The second graph extends this cache. It only reads those of cross-attention.
  };

  struct WithPast {
    std::string path;
    GraphInputs inputs;
    GraphOutput logits;
    std::vector<Handover> handovers;
  };

  static std::optional<WithPast> find_with_past(const Candidate& model);

  GraphInputs inputs_;
  GraphOutput logits_;
  bool takes_chunks_;
  std::optional<WithPast> with_past_;
};

}  // namespace cameo::tasks
