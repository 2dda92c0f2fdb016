#pragma once

#include <span>
#include <string_view>
#include <type_traits>

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// A function that says what an operator means, at every opset, in cameo's ops. It returns one Expr or several.
class Lowering {
 public:
  template <typename Function>
  constexpr Lowering(Function function) {
    if constexpr (std::is_convertible_v<Function, decltype(one_)>) {
      one_ = function;
    } else {
      many_ = function;
    }
  }

  Exprs operator()(const Operation& node) const { return one_ ? Exprs{one_(node)} : many_(node); }

 private:
  Expr (*one_)(const Operation&) = nullptr;
  Exprs (*many_)(const Operation&) = nullptr;
};

enum class Takes {
  kTensors,
  kContainers,  // sequences, optionals and maps too
  kAnything,    // even values whose rank is not known
};

struct Operator {
  std::string_view name;
  Lowering lower;
  std::string_view attributes = {};  // all that it understands, between spaces; a node with any other is refused
  Takes takes = Takes::kTensors;
};

// The operators of one file in operators/.
struct Family {
  std::string_view title;
  std::string_view domain;  // empty for ONNX's own
  std::span<const Operator> operators;
};

std::span<const Family> families();

// The newest version of a domain whose operators are understood, or 0.
int64_t newest_opset(std::string_view domain);

// By domain and name. Null if there is none.
const Operator* find_operator(const NodeDef& node);

}  // namespace cameo::onnx
