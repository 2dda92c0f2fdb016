#pragma once

#include <string>

#include "engine/compiler/onnx/file/file.h"

// What people give in place of a model. Each function throws, with the cause and the cure, if it knows the mistake.
namespace cameo::onnx {

void refuse_folder(const std::string& path);

// For what a download leaves in place of any file: a Git LFS pointer or a web page.
void refuse_failed_download(const File& file);

// For a file that did not parse as a model.
void refuse_other_format(const std::string& path, const File& file);

}  // namespace cameo::onnx
