#pragma once

#include "engine/compiler/onnx/operation.h"
#include "engine/graph/control.h"

namespace cameo::onnx {

using cameo::joined;

// Applies `body` to `in` now if the ranks of `in` are known, and otherwise defers it to run time.
Exprs once_ranked(Builder& builder, const Body& body, const Exprs& in, int results);

// Returns the node's "body" attribute for use in a loop. The result takes the trip number as an extra first input.
Body body_of_loop(const Operation& node);

// A Step is one trip of a scan. An element of `entries` or `captured` is null if the scan was given null for it.
using Step = std::function<Exprs(const Exprs& state, const Exprs& entries, const Exprs& captured)>;

// Runs `step` for each entry along the first axis of the `sequences`. The step returns the next state, and then
// `stacked` more values. The scan returns the last state, and then those values stacked along a new first axis. Like
// any Body, a step must own what it uses, and may get an Expr from outside only through `captured`.
Exprs scan(const Exprs& state, const Exprs& sequences, const Exprs& captured, int stacked, const Step& step);

}  // namespace cameo::onnx
