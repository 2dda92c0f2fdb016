#pragma once

#include <string>
#include <vector>

#include "cameo/model_info.h"
#include "cameo/model_location.h"
#include "tasks/support/json_view.h"

// These functions find the names of a model's classes. Each returns an empty list if its source has none.
namespace cameo::tasks {

// Reads the entry `labels`, `names` or `id2label`.
std::vector<std::string> labels_in_metadata(const ModelInfo& info);

// Reads transformers' `id2label`, or timm's `label_names`, from a config.json.
std::vector<std::string> labels_in_config(JsonView config);

// Looks in both of those places. A damaged config.json counts as having none, since labels are only an extra here.
std::vector<std::string> labels_of(const ModelInfo& info, const ModelLocation& location);

// Gives the labels to each output of floats that has none and declares as many scores. Returns whether any took them.
bool add_labels(const std::vector<std::string>& labels, ModelInfo& info);

// Reads a label from each line.
std::vector<std::string> labels_in_file(const std::string& path);

}  // namespace cameo::tasks
