#pragma once

#include <limits>
#include <vector>

namespace cameo {

// MinCut finds a minimum cut. It divides the vertices between a source and a sink, so that the edges from the source's
// side to the sink's have the least total weight.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  int add_vertex() { return vertices_++; }

  // Every path from the source to the sink must have an edge that weighs less than kNever.
  void add_edge(int from, int to, double weight) {
    if (from != to) edges_.push_back({from, to, weight});
  }

  // Returns whether each vertex is on the source's side. A vertex that could be on either side goes to the sink's.
  std::vector<bool> solve() const;

 private:
  struct Edge {
    int from;
    int to;
    double weight;
  };

  int vertices_ = 2;
  std::vector<Edge> edges_;
};

}  // namespace cameo
