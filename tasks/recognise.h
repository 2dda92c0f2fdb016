#pragma once

#include <memory>
#include <string_view>

#include "cameo/task.h"
#include "tasks/folders/model_files.h"

namespace cameo::tasks {

// Holds what a task may look at to tell whether a model is one for it.
struct Candidate {
  const ModelInfo& graph;
  ModelFiles files;
  ModelFiles original;  // See ModelLocation::original.
  JsonFile config;
  TaskSetup& setup;
  std::string graph_path;
  const TaskSettings& settings;

  // Returns whether config.json names an architecture that ends so.
  bool is(std::string_view architecture) const;
};

// Each returns its task, or null if the model is not one for it. It throws if the model is one, but cannot be served.
using TaskPtr = std::unique_ptr<const Task>;
TaskPtr recognise_reranking(const Candidate& model);
TaskPtr recognise_classification(const Candidate& model);
TaskPtr recognise_entities(const Candidate& model);
TaskPtr recognise_question_answering(const Candidate& model);
TaskPtr recognise_speech(const Candidate& model);
TaskPtr recognise_generation(const Candidate& model);
TaskPtr recognise_embedding(const Candidate& model);
TaskPtr recognise_detection(const Candidate& model);
TaskPtr recognise_image_classification(const Candidate& model);
TaskPtr recognise_table(const Candidate& model);

// The first that returns a task decides. Embedding comes last of those for text, since nearly any encoder can do that.
inline constexpr TaskPtr (*kRecognisers[])(const Candidate&) = {recognise_reranking,
                                                                recognise_classification,
                                                                recognise_entities,
                                                                recognise_question_answering,
                                                                recognise_speech,
                                                                recognise_generation,
                                                                recognise_embedding,
                                                                recognise_detection,
                                                                recognise_image_classification,
                                                                recognise_table};

}  // namespace cameo::tasks
