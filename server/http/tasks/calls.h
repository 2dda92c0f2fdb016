#pragma once

#include "server/http/tasks/task_call.h"

// One family's route may take another family's request, so these are shared.
namespace cameo::server {

TaskCall read_cohere_rerank(JsonView body, const TaskInfo& task);
TaskCall read_tei_rerank(JsonView body, const TaskInfo& task);
TaskCall read_inference_client_call(JsonView body, const TaskInfo& task);
TaskCall read_speech_call(JsonView body, const TaskInfo& task);

TaskCall read_photo_call(JsonView body, const TaskInfo& task);
TaskCall read_table_call(JsonView body, const TaskInfo& task);

// Returns a call to a classifier, or to a reranker as a classifier with one label. `pairs` may be empty. The reply has
// a list of labels and scores for each text, best first, and these lists are in another one if `is_nested`.
TaskCall classification_call(const TaskInfo& task, const std::vector<JsonView>& texts,
                             const std::vector<JsonView>& pairs, size_t top_k, bool is_nested);

// Returns a call whose reply is a list with the embedding of each text.
TaskCall embedding_call(JsonView texts);

}  // namespace cameo::server
