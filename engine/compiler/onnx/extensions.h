#pragma once

#include <optional>
#include <string_view>

#include "engine/compiler/onnx/file/syntax.h"
#include "ops/media/image.h"

namespace cameo::onnx {

class Operation;

// Extensions holds what the importer needs from the layers above it. Each of these may be called on any thread, long
// after the load.
struct Extensions {
  struct CustomOperator {
    int64_t newest_opset = 0;
    std::string_view attributes;  // The names are separated by spaces.
  };

  // These two functions are called only for nodes whose operator the importer does not know itself.
  std::optional<CustomOperator> (*find_custom)(const NodeDef& node);
  Exprs (*lower_custom)(const NodeDef& node, const Operation& operation);

  DecodeImage::Decoder decode_image;
};

}  // namespace cameo::onnx
