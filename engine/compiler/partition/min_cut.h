#pragma once

#include <limits>
#include <vector>

namespace cameo {

// Divides vertices between a source and a sink, so that the edges from the source's side to the sink's weigh least.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  int add_vertex() { return vertices_++; }

  // No path from the source to the sink may weigh kNever all the way.
  void add_edge(int from, int to, double weight) {
    if (from != to) edges_.push_back({from, to, weight});
  }

  // Whether each vertex is on the source's side. One that could be on either is not.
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
