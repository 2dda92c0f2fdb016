#include "tasks/decoding/graph_inputs.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

Tensor row_of(const std::vector<int64_t>& values) { return Tensor::of({1, std::ssize(values)}, values); }
Tensor ones(int64_t count) { return row_of(std::vector<int64_t>(count, 1)); }

Tensor positions(const Feed& feed) {
  std::vector<int64_t> positions(feed.tokens.size());
  std::iota(positions.begin(), positions.end(), feed.cached);
  return row_of(positions);
}

const std::map<std::string_view, Tensor (*)(const Feed&)> kMakers = {
    {"input_ids",
     [](const Feed& feed) {
       return row_of({feed.tokens.begin(), feed.tokens.end()});
     }},
    {"attention_mask", [](const Feed& feed) { return ones(feed.cached + std::ssize(feed.tokens)); }},
    {"position_ids", positions},
    {"cache_position", [](const Feed& feed) { return positions(feed).reshaped({std::ssize(feed.tokens)}); }},
    {"use_cache_branch", [](const Feed& feed) { return Tensor::of<bool>({1}, {feed.cached > 0}); }},
    {"num_logits_to_keep", [](const Feed& feed) { return Tensor::of<int64_t>({}, {feed.logit_rows}); }},
    {"encoder_hidden_states", [](const Feed& feed) { return feed.encoded; }},
    {"encoder_attention_mask", [](const Feed& feed) { return ones(feed.encoded.shape().at(1)); }},
};

// These quantize a whole tensor with one scale, so a token's result depends on the others in its run.
bool mixes_tokens(const OperatorCount& used) { return used.name.starts_with("DynamicQuantize"); }

}  // namespace

GraphInputs::GraphInputs(const ModelInfo& graph, bool takes_one_token) {
  for (const Port& input : graph.inputs) {
    if (input.name.starts_with("past")) has_cache_ = true;
    if (input.has_default || input.name.starts_with("past")) continue;
    if (!kMakers.contains(input.name)) {
      fail(ErrorCode::kUnsupported, "cameo cannot make its input '{}' from text", printable(input.name));
    }
    const int64_t length = input.shape && !input.shape->empty() ? input.shape->back().size : -1;
    if (input.name == "input_ids" && length >= 0 && !(takes_one_token && length == 1)) {
      fail(ErrorCode::kUnsupported, "its input 'input_ids' has a fixed length; export it with dynamic axes");
    }
    inputs_.emplace_back(input, kMakers.at(input.name));
  }
  // A merged decoder's cache branch was traced with one token, and may have no causal mask.
  const bool is_merged = std::ranges::count(graph.inputs, "use_cache_branch", &Port::name) > 0;
  takes_chunks_ = has_cache_ && !is_merged && std::ranges::none_of(graph.operators, mixes_tokens);
}

std::vector<NamedTensor> GraphInputs::make(const Feed& feed) const {
  std::vector<NamedTensor> tensors;
  tensors.reserve(inputs_.size());
  for (const auto& [port, maker] : inputs_) tensors.push_back({port.name, maker(feed).cast(port.dtype)});
  return tensors;
}

}  // namespace cameo::tasks
