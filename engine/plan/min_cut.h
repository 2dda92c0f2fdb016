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

  int add_vertex();

  // No path from the source to the sink may weigh kNever all the way.
  void add_edge(int from, int to, double weight);

  // Whether each vertex is on the source's side. One that could be on either is not.
  std::vector<bool> solve();

 private:
  struct Edge {
    int to;
    double spare;
  };

  bool find_levels();
  void saturate_shortest_paths();

  std::vector<Edge> edges_;  // each beside its reverse
  std::vector<std::vector<int>> edges_from_{2};
  std::vector<int> levels_;
};

}  // namespace cameo
