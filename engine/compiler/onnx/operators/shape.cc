#include <algorithm>

#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

Expr shape_of(const Operation& node) {
  const int rank = node[0].rank();
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  return node.builder().size_values(
      sub_shape(node[0].shape(), bound(node.integer("start", 0)), bound(node.integer("end", rank))));
}

// In the shape that is asked for, 0 copies the input's size, and -1 takes whatever is left.
Expr lower_reshape(const Operation& node) {
  const Expr x = node[0];
  Symbols& symbols = node.symbols();
  const Shape asked = node.sizes("shape", 1);
  expect(asked.size() <= kMaxRank, "the rank {} is past the limit of {}", asked.size(), kMaxRank);
  const bool zero_copies = !node.flag("allowzero");

  Shape shape, is_open;
  Dim known = 1, open_axes = 0;
  for (int axis = 0; axis < std::ssize(asked); ++axis) {
    Dim size = asked[axis];
    const bool copies = zero_copies && axis < x.rank() && !symbols.same(size, x.dim(axis));
    if (size.constant() || !symbols.assume(is_less(copies ? 0 : -1, size))) {
      symbols.require(is_at_most(-1, size), "cannot reshape to {}", {asked});
      is_open.push_back(is_less(size, 0));
      if (copies) size = choose(is_equal(size, 0), x.dim(axis), size);
      size = choose(is_open.back(), 1, max(size, 0));
    } else {
      is_open.emplace_back(0);
    }
    shape.push_back(symbols.bounded(size));
    known = symbols.bounded(known * shape.back());
    open_axes = open_axes + is_open.back();
  }
  if (open_axes == 0) return reshape(x, shape);

  symbols.require(is_at_most(open_axes, 1), "cannot reshape to {}, which has -1 twice", {asked});
  const Dim total = product(x.shape());
  const Dim rest = symbols.bounded(exact_div(total, known).value_or(floor_div(total, known)));
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = choose(is_open[axis], rest, shape[axis]);
  return reshape(x, shape);
}

Expr flatten(const Operation& node) {
  const Expr x = node[0];
  const int axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis(x.rank(), 1);
  return reshape(x, {product(sub_shape(x.shape(), 0, axis)), product(sub_shape(x.shape(), axis))});
}

Expr squeeze_axes(const Operation& node) {
  const Expr x = node[0];
  const std::vector<int> axes = checked_axes(node.integers("axes", 1), x.rank());
  // The graph around a subgraph relies on the ranks of its results, so inside a subgraph a rank cannot depend on a
  // guard.
  const auto is_one = [&](const Dim& size) {
    return (node.in_subgraph() || !node.symbols().assume(1 - is_equal(size, 1))) && node.fixed(size) == 1;
  };
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (std::find(axes.begin(), axes.end(), axis) != axes.end()) {
      node.symbols().require(is_equal(size, 1), "cannot squeeze axis {} of {}", {{axis}, x.shape()});
    } else if (!axes.empty() || !is_one(size)) {
      shape.push_back(size);
    }
  }
  return reshape(x, shape);
}

Expr unsqueeze_axes(const Operation& node) {
  const std::vector<int64_t> given = node.integers("axes", 1);
  expect(node[0].rank() + given.size() <= kMaxRank, "the rank would be past the limit of {}", kMaxRank);
  std::vector<int> axes = checked_axes(given, node[0].rank() + static_cast<int>(given.size()));
  std::sort(axes.begin(), axes.end());
  Shape shape = node[0].shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(node[0], shape);
}

Expr transpose_axes(const Operation& node) {
  const int rank = node[0].rank();
  std::vector<int> order = checked_axes(node.integers("perm"), rank);
  for (int axis = rank - 1; axis >= 0 && node.integers("perm").empty(); --axis) order.push_back(axis);
  expect(std::ssize(order) == rank, "'perm' must have {} entries", rank);
  return transpose(node[0], order);
}

Expr expand(const Operation& node) {
  return broadcast(node[0], node.symbols().broadcast(node[0].shape(), node.shape(1)));
}

Expr tile(const Operation& node) {
  Expr x = node[0];
  Shape repeats(x.rank(), 1);
  // In opset 1, Tile repeated a single axis.
  if (node.optional(2)) {
    repeats[checked_axis(node.constant_integer(2), x.rank())] = node.constant_integer(1);
  } else {
    repeats = node.shape(1);
    expect(std::ssize(repeats) == x.rank(), "there must be {} repeats", x.rank());
  }
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] != 1) x = merge_axes(repeat(unsqueeze(x, axis), axis, repeats[axis]), axis, axis + 2);
  }
  return x;
}

// Within the channel index, the position in a block varies slowest in mode DCR, and fastest in mode CRD.
Expr depth_to_space(const Operation& node) {
  const Expr x = node.of_rank(0, 4);
  const Dim block = node.positive("blocksize"), depth = floor_div(x.dim(1), block * block);
  const Expr blocks = node.choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? transpose(split_axis(x, 1, {block, block, depth}), {0, 3, 4, 1, 5, 2})
                          : transpose(split_axis(x, 1, {depth, block, block}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.dim(0), depth, x.dim(2) * block, x.dim(3) * block});
}

Expr space_to_depth(const Operation& node) {
  Expr x = node.of_rank(0, 4);
  const Dim block = node.positive("blocksize");
  for (const int axis : {3, 2}) x = split_axis(x, axis, {floor_div(x.dim(axis), block), block});
  const bool dcr = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return merge_axes(transpose(x, dcr ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4}), 1, 4);
}

constexpr Operator kOperators[] = {
    {"DepthToSpace", depth_to_space, "blocksize mode"},
    {"Expand", expand},
    {"Flatten", flatten, "axis"},
    {"Identity", [](const Operation& node) { return node[0]; }, "", Takes::kAnything},
    {"Reshape", lower_reshape, "allowzero shape"},
    {"Shape", shape_of, "end start"},
    {"Size", [](const Operation& node) { return node.builder().size_values({product(node[0].shape())}, {}); }},
    {"SpaceToDepth", space_to_depth, "blocksize mode"},
    {"Squeeze", squeeze_axes, "axes"},
    {"Tile", tile},
    {"Transpose", transpose_axes, "perm"},
    {"Unsqueeze", unsqueeze_axes, "axes"},
};

}  // namespace

Family shape_operators() { return {"Shapes", "", kOperators}; }

}  // namespace cameo::onnx
