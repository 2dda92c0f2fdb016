#pragma once

#include <span>
#include <string_view>
#include <type_traits>

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// A Lowering is a function that says what an operator means, at every opset, in cameo's ops. It returns one Expr or
// several.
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

// Says which kinds of input an operator accepts.
enum class Takes {
  kTensors,
  kContainers,  // The operator also accepts sequences, optionals and maps.
  kAnything,    // The operator accepts even values whose rank is not known.
};

struct Operator {
  std::string_view name;
  Lowering lower;
  // Lists the attributes that the lowering understands, separated by spaces. A node with any other is refused.
  std::string_view attributes = {};
  Takes takes = Takes::kTensors;
};

// A Family holds the operators of one file in operators/.
struct Family {
  std::string_view title;
  std::string_view domain;  // This is empty for the default domain.
  std::span<const Operator> operators;
};

std::span<const Family> families();

// Returns the newest supported opset of a domain, or 0 if the domain is unknown.
int64_t newest_opset(std::string_view domain);

// Looks up the node's operator by domain and name. Returns null if there is none.
const Operator* find_operator(const NodeDef& node);

}  // namespace cameo::onnx
