#include "tasks/folders/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "tasks/folders/model_files.h"

namespace cameo::tasks {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDecoders[] = {"decoder_model_merged", "decoder_model"};

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

bool has_tokenizer(const fs::path& folder) {
  return is_file(folder / "tokenizer.json") || is_file(folder / "vocab.txt");
}

bool describes_a_model(const fs::path& folder) { return is_file(folder / "config.json") || has_tokenizer(folder); }

}  // namespace

bool stays_inside(std::string_view path) {
  const fs::path parts(path);
  return !path.empty() && parts.is_relative() && path.find('\0') == std::string_view::npos &&
         std::count(parts.begin(), parts.end(), "..") == 0;
}

std::vector<std::string> graph_paths(std::string_view variant) {
  const std::string file = variant.empty()              ? "model.onnx"
                           : variant.ends_with(".onnx") ? std::string(variant)
                                                        : fmt::format("model_{}.onnx", variant);
  return {file, "onnx/" + file};
}

std::vector<std::string> decoder_paths(std::string_view variant) {
  const std::string ending = variant.empty() ? ".onnx" : fmt::format("_{}.onnx", variant);
  std::vector<std::string> paths;
  for (const std::string_view name : kDecoders) {
    std::ranges::copy(graph_paths(std::string(name) + ending), std::back_inserter(paths));
  }
  return paths;
}

bool has_task_for_decoder(const std::string& folder) {
  const ModelFiles files(folder, {});
  bool has_task = !files.has("preprocessor_config.json");
  if (!has_task) attempt([&] { has_task = files.json("config.json")["model_type"].text("") == kWhisperType; });
  return has_task;
}

std::optional<std::string> encoder_beside(const std::string& decoder) {
  const std::string file = fs::path(decoder).filename();
  for (const std::string_view name : kDecoders) {
    if (file.starts_with(name)) return fs::path(decoder).replace_filename("encoder_model" + file.substr(name.size()));
  }
  return std::nullopt;
}

std::optional<std::string> with_past_beside(const std::string& decoder) {
  const auto [merged, unmerged] = kDecoders;
  const std::string file = fs::path(decoder).filename();
  if (!file.starts_with(unmerged) || file.starts_with(merged)) return std::nullopt;
  return fs::path(decoder).replace_filename("decoder_with_past_model" + file.substr(unmerged.size()));
}

std::optional<std::string> find_graph(const std::string& folder, std::string_view variant) {
  std::vector<std::string> paths = graph_paths(variant);
  if (is_file(fs::path(folder) / "tokenizer.json") && has_task_for_decoder(folder)) {
    std::ranges::copy(decoder_paths(variant), std::back_inserter(paths));
  }
  for (const std::string& path : paths) {
    if (is_file(fs::path(folder) / path)) return fs::path(folder) / path;
  }
  return std::nullopt;
}

bool is_hub_folder(const std::string& folder) { return describes_a_model(folder) && find_graph(folder); }

// Links are not followed, because in the hub's cache they lead away from the model's other files.
ModelLocation location_of(const std::string& graph) {
  const fs::path file = fs::absolute(graph).lexically_normal();
  const fs::path folder = file.parent_path();
  ModelLocation location{.name = file.filename() == "model.onnx" ? folder.filename() : file.stem(), .graph = graph};
  // Triton lets model.onnx be a folder that holds the graph and its weights.
  const bool is_inner = folder.filename() == "onnx" || folder.filename() == "model.onnx";
  const fs::path outer = is_inner ? folder.parent_path() : folder;
  const bool is_outer_better = !describes_a_model(folder) || (has_tokenizer(outer) && !has_tokenizer(folder));
  location.folder = is_outer_better ? outer : folder;
  // An export into onnx/ has copies of the config and the tokenizer, but leaves the files for pooling where they are.
  if (is_inner && !is_outer_better) location.original = outer;
  return location;
}

}  // namespace cameo::tasks
