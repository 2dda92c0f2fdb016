#pragma once

#include "engine/compiler/onnx/operation.h"
#include "engine/graph/control.h"

namespace cameo::onnx {

using cameo::joined;

// Applies `body` to `in`, now if their ranks are known and otherwise in the run.
Exprs once_ranked(Builder& builder, const Body& body, const Exprs& in, int results);

// The node's "body", for a loop: it takes the number of the trip before all else.
Body body_of_loop(const Operation& node);

// One trip of a scan. Any of `entries` and `captured` is null where the scan was given null.
using Step = std::function<Exprs(const Exprs& state, const Exprs& entries, const Exprs& captured)>;

// Runs `step` for each entry along the first axis of the `sequences`. It gives the next state, and then `stacked` more
// values; the scan gives the last state, and then those values stacked along a new first axis. Like any Body, a step
// must own what it uses, and may take no Expr from outside but through `captured`.
Exprs scan(const Exprs& state, const Exprs& sequences, const Exprs& captured, int stacked, const Step& step);

}  // namespace cameo::onnx
