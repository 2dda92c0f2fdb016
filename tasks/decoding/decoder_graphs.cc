#include "tasks/decoding/decoder_graphs.h"

#include <algorithm>
#include <filesystem>

#include "tasks/decoding/language_model.h"
#include "tasks/folders/layout.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

// LongRoPE and dynamic scaling choose their rotary frequencies by the length at the end of a run, so a key depends on
// which tokens ran with it. onnxruntime-genai's folders may have no config.json, but make that choice with an If.
bool rotates_by_length(const Candidate& model) {
  for (const std::string_view section : {"rope_scaling", "rope_parameters"}) {
    for (const JsonView type : {model.config[section]["rope_type"], model.config[section]["type"]}) {
      const std::string_view name = type.text("");
      if (name == "longrope" || name == "su" || name == "dynamic") return true;
    }
  }
  return model.files.has("genai_config.json") &&
         std::ranges::count(model.graph.operators, "If", &OperatorCount::name) > 0;
}

}  // namespace

DecoderGraphs::DecoderGraphs(const Candidate& model, GraphOutput logits)
    : inputs_(model.graph),
      logits_(std::move(logits)),
      takes_chunks_(inputs_.takes_chunks() && !rotates_by_length(model)) {
  if (!inputs_.has_cache()) with_past_ = find_with_past(model);
}

std::optional<DecoderGraphs::WithPast> DecoderGraphs::find_with_past(const Candidate& model) {
  const std::optional<std::string> path = with_past_beside(model.graph_path);
  std::error_code unreadable;
  if (!path || !std::filesystem::is_regular_file(*path, unreadable)) return std::nullopt;
  const ModelInfo graph = read_model_info(*path);
  return within(*path, [&] {
    const std::optional<GraphOutput> logits = GraphOutput::find(
        {graph, model.files, model.original, model.config, model.setup, *path, model.settings}, {"logits"}, 3);
    if (!logits) reject("it has no output 'logits'");
    WithPast with_past{*path, GraphInputs(graph, /*takes_one_token=*/true), *logits};

    constexpr std::string_view kPast = "past_key_values";
    const std::vector<Port>& first_outputs = model.graph.outputs;
    for (const Port& input : graph.inputs) {
      if (!input.name.starts_with(kPast)) continue;
      const std::string present = "present" + input.name.substr(kPast.size());
      const size_t index = std::ranges::find(first_outputs, present, &Port::name) - first_outputs.begin();
      if (index == first_outputs.size()) reject("the decoder beside it has no output '{}'", printable(present));
      const bool is_state = std::ranges::count(graph.outputs, present, &Port::name) > 0;
      with_past.handovers.push_back({present, index, input.name, is_state});
    }
    if (with_past.handovers.empty()) reject("it has no input for a KV cache");
    return with_past;
  });
}

const Model& DecoderGraphs::next_graph(const LanguageModel& model, const DecoderCache& cache) const {
  return with_past_ && cache.has_begun ? *model.decoder_with_past : model.decoder;
}

void DecoderGraphs::prepare(const Feed& feed, DecoderCache& cache, Request& run) const {
  const bool is_with_past = with_past_ && cache.has_begun;
  run.inputs = (is_with_past ? with_past_->inputs : inputs_).make(feed);
  run.inputs.insert(run.inputs.end(), cache.handed_over.begin(), cache.handed_over.end());
  run.wanted = {logits_.name};
  run.last_position_only = feed.logit_rows == 1;
  if (is_with_past || inputs_.has_cache()) {
    run.state = &cache.state;
  } else if (with_past_) {
    for (const Handover& handover : with_past_->handovers) run.wanted.push_back(handover.output);
  }
}

Tensor DecoderGraphs::read(const Request& run, int64_t rows, DecoderCache& cache) const {
  const bool was_first = !std::exchange(cache.has_begun, true);
  if (!with_past_) return logits_.in(run.outputs, {1, rows, -1});
  // The engine takes a state input that is left out from `state`.
  for (size_t i = 0; i < with_past_->handovers.size(); ++i) {
    const Handover& handover = with_past_->handovers[i];
    if (was_first) {
      cache.handed_over.push_back({handover.input, run.outputs[handover.output_index]});
    } else if (handover.is_state) {
      cache.handed_over[i].tensor = {};
    }
  }
  return (was_first ? logits_ : with_past_->logits).in(run.outputs, {1, rows, -1});
}

}  // namespace cameo::tasks
