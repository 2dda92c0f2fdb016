#include "tasks/decoding/language_model.h"

#include "tasks/decoding/decoding.h"

namespace cameo::tasks {

std::unique_ptr<LanguageModel> LanguageModel::load(Engine& engine, const Model& decoder, const Task& task,
                                                   const ModelOptions& options) {
  const auto* decoding = dynamic_cast<const DecodingTask*>(&task);
  if (!decoding) return nullptr;
  const DecodingTask::Graphs graphs = decoding->graphs();
  auto model = std::make_unique<LanguageModel>(decoder);
  model->takes_chunks = graphs.takes_chunks && options.precision != Precision::kBf16;
  // What a config says about state is for the main graph alone.
  ModelOptions others = options;
  others.state.clear();
  others.may_be_state = nullptr;
  if (!graphs.encoder.empty()) model->encoder.emplace(engine, graphs.encoder, others);
  if (!graphs.decoder_with_past.empty()) model->decoder_with_past.emplace(engine, graphs.decoder_with_past, others);
  return model;
}

}  // namespace cameo::tasks
