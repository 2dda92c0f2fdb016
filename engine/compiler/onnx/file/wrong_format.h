#pragma once

#include <string>

#include "engine/compiler/onnx/file/file.h"

// These functions recognize what people give by mistake in place of a model. Each throws an error that names the
// mistake and how to fix it, and returns if it recognizes none.
namespace cameo::onnx {

void refuse_folder(const std::string& path);

// Recognizes what a failed download leaves in place of any file: a Git LFS pointer or a web page.
void refuse_failed_download(const File& file);

// Recognizes the real format of a file that did not parse as a model.
void refuse_other_format(const std::string& path, const File& file);

}  // namespace cameo::onnx
