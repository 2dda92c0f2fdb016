#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "cameo/error.h"
#include "engine/compiler/onnx/file/syntax.h"
#include "engine/compiler/onnx/file/wrong_format.h"
#include "ops/resources/real_path.h"

namespace cameo::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

// From version 2.8, huggingface_hub spreads the files of its cache over folders such as blobs/3f.
fs::path folder_of_real_file(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const bool is_shard = folder.parent_path().filename() == "blobs" && folder.filename().string().size() == 2;
  return is_shard ? folder.parent_path() : folder;
}

// A model may itself be a symbolic link, as in Hugging Face's cache. Its data is looked for beside the link, then
// beside the real file, and may lie in the folder of either. A model must not be able to read any other file.
std::shared_ptr<const File> find_data(const fs::path& model, const std::string& location,
                                      const BeforeReading& before_reading) {
  const fs::path given = fs::absolute(model).parent_path();
  const fs::path named = real_path(given), real = real_path(model).parent_path();
  const auto refuse_outside = [&](const fs::path& file) {
    if (lies_in(file, named) || lies_in(file, folder_of_real_file(real_path(model)))) return;
    throw Error(
        ErrorCode::kInvalidModel,
        fmt::format("it lies outside the model's folder, {}; save the model with its data beside it", named.string()));
  };
  refuse_outside((named / location).lexically_normal());
  for (const fs::path& folder : {given, real == named ? given : real}) {
    const fs::path path = folder / location;
    if (before_reading) before_reading(path);
    if (std::error_code unreadable; !fs::exists(path, unreadable)) continue;
    refuse_outside(real_path(path));
    auto file = std::make_shared<File>(path);
    refuse_failed_download(*file);
    return file;
  }
  throw Error(ErrorCode::kInvalidModel,
              fmt::format("it is missing from {}; put it there, beside the model, under that name", named.string()));
}

using Files = std::map<std::string, std::shared_ptr<const File>>;

void locate(StoredTensor& tensor, const ModelDef& model, Files& files, const BeforeReading& before_reading) {
  if (tensor.sparse_values) locate(*tensor.sparse_values, model, files, before_reading);
  if (tensor.sparse_indices) locate(*tensor.sparse_indices, model, files, before_reading);
  if (tensor.location.empty()) return;
  try {
    if (!model.has_file) {
      throw Error(ErrorCode::kInvalidModel, "there is no folder to find it in; load the model by its path");
    }
    auto& file = files[tensor.location];
    if (!file) file = find_data(model.path, tensor.location, before_reading);
    FileRange& range = tensor.range;
    if (range.offset > file->size() || range.size > file->size() - range.offset) {
      throw Error(ErrorCode::kInvalidModel,
                  fmt::format("tensor '{}' needs {} bytes at offset {}, but the file has only {} bytes; it is cut off, "
                              "or comes from another export",
                              tensor.name, range.size, range.offset, file->size()));
    }
    range.file = file;
  } catch (const Error& error) {
    throw error.within(fmt::format("{}: external data file '{}'", model.path, tensor.location));
  }
}

}  // namespace

void locate_external_data(ModelDef& model, const BeforeReading& before_reading) {
  Files files;
  for (const auto& tensor : model.tensors) locate(*tensor, model, files, before_reading);
}

}  // namespace cameo::onnx
