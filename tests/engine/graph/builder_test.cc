#include "tests/engine/harness.h"

namespace cameo::tests {
namespace {

TEST(Builder, ArithmeticOnShapesLeavesNoNode) {
  Graph graph;
  Builder builder(graph);
  const Dim batch = graph.symbols().input();
  const Expr x = builder.expr(graph.add_input({DType::kFloat32, {batch, 6, 4}}));
  const Expr sizes = builder.size_values(x.shape());
  const Expr wanted = concat({slice(sizes, 0, 0, 1) * slice(sizes, 0, 1, 1), slice(sizes, 0, 2, 1)}, 0);
  graph.set_outputs({reshape(x, builder.read_sizes(wanted)).value()});
  graph.sweep();
  EXPECT_EQ(graph.outputs()[0]->type.shape, (Shape{batch * 6, 4}));
  EXPECT_EQ(graph.nodes().size(), 1) << graph.to_string();
}

TEST(Builder, SmallConstantsAreFoldedAsTheyAreAdded) {
  Graph graph;
  Builder builder(graph);
  EXPECT_EQ((sqrt(builder.constant(Tensor::of<float>({}, {9}))) + 1).value()->scalar(), 4);
}

TEST(Builder, ShapesThatCannotFitAreRefused) {
  Graph graph;
  Builder builder(graph);
  const Expr x = builder.expr(graph.add_input({DType::kFloat32, {2, 3}}));
  EXPECT_THROW(matmul(x, x), Error);
  EXPECT_THROW(reshape(x, {5}), Error);
  EXPECT_THROW(slice(x, 1, 2, 2), Error);
}

}  // namespace
}  // namespace cameo::tests
