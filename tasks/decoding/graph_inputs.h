#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cameo/model.h"

namespace cameo::tasks {

// Holds what one run of a decoder or an encoder is made from.
struct Feed {
  std::span<const int32_t> tokens;
  int64_t cached = 0;      // This many tokens came before these.
  int64_t logit_rows = 1;  // The logits of this many last tokens are needed.
  Tensor encoded;          // This is what the encoder made of the prompt, if there is one.
};

// Knows the inputs of a language model's graph, as Optimum and onnxruntime-genai name them.
class GraphInputs {
 public:
  // Throws if the graph has an input that generation cannot fill.
  explicit GraphInputs(const ModelInfo& graph, bool takes_one_token = false);

  // The engine supplies the KV caches.
  std::vector<NamedTensor> make(const Feed& feed) const;

  // Without a cache, each step runs the whole text.
  bool has_cache() const { return has_cache_; }

  // Returns whether a run may add any number of tokens to the cache, and fill it as any other runs would have.
  bool takes_chunks() const { return takes_chunks_; }

 private:
  using Maker = Tensor (*)(const Feed&);
  std::vector<std::pair<Port, Maker>> inputs_;
  bool has_cache_ = false;
  bool takes_chunks_ = false;
};

}  // namespace cameo::tasks
