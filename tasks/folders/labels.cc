#include "tasks/folders/labels.h"

#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include <map>

#include "tasks/folders/model_files.h"
#include "tasks/support/files.h"
#include "tasks/support/text.h"

namespace cameo::tasks {

// Exporters write a list of quoted names, or a dictionary from numbers to them, in JSON or as Python prints it.
std::vector<std::string> labels_in_metadata(const ModelInfo& info) {
  static const RE2 kEntry(R"re((?:"?(\d{1,9})"?\s*:\s*)?("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))re");
  std::map<int64_t, std::string> numbered;
  for (const auto& [key, value] : info.metadata) {
    if (!numbered.empty() || (key != "labels" && key != "names" && key != "id2label")) continue;
    re2::StringPiece rest(value);
    for (std::string number, quoted; RE2::FindAndConsume(&rest, kEntry, &number, &quoted);) {
      std::string& label = numbered[number.empty() ? std::ssize(numbered) : std::stoi(number)];
      const std::string escaped = quoted.substr(1, quoted.size() - 2);
      if (!absl::CUnescape(escaped, &label)) label = escaped;
    }
  }
  std::vector<std::string> labels(numbered.size());
  for (auto& [number, label] : numbered) {
    if (number < std::ssize(labels)) labels[number] = std::move(label);
  }
  return labels;
}

std::vector<std::string> labels_in_config(JsonView config) {
  const auto text_of = [](JsonView label) {
    return label.is_integer() ? std::to_string(label.integer()) : std::string(label.text());
  };
  const std::vector<JsonView> named = config["id2label"].members();
  std::vector<std::string> labels(named.size());
  for (const JsonView label : named) {
    const int64_t id = parse_count(label.key()).value_or(labels.size());
    if (id >= std::ssize(labels)) reject("the keys of id2label must count from 0 to {}", labels.size() - 1);
    labels[id] = text_of(label);
  }
  if (labels.empty() && config["label_names"].is_list()) {
    for (const JsonView label : config["label_names"].list()) labels.push_back(text_of(label));
  }
  return labels;
}

std::vector<std::string> labels_of(const ModelInfo& info, const ModelLocation& location) {
  std::vector<std::string> labels = labels_in_metadata(info);
  if (labels.empty()) attempt([&] { labels = labels_in_config(ModelFiles(location.folder, {}).json("config.json")); });
  return labels;
}

bool add_labels(const std::vector<std::string>& labels, ModelInfo& info) {
  bool is_taken = false;
  for (Port& output : info.outputs) {
    const bool has_scores = is_float(output.dtype) && output.shape && !output.shape->empty();
    if (labels.empty() || !has_scores || !output.labels.empty() || output.shape->back().size != std::ssize(labels))
      continue;
    output.labels = labels;
    is_taken = true;
  }
  return is_taken;
}

std::vector<std::string> labels_in_file(const std::string& path) {
  std::vector<std::string> lines = read_lines(path);
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace cameo::tasks
