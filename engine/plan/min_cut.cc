// Dinic's algorithm: the edges that a largest flow fills are the lightest cut.

#include "engine/plan/min_cut.h"

#include <algorithm>

namespace cameo {

int MinCut::add_vertex() {
  edges_from_.emplace_back();
  return static_cast<int>(edges_from_.size()) - 1;
}

void MinCut::add_edge(int from, int to, double weight) {
  edges_from_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, weight});
  edges_from_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

std::vector<bool> MinCut::solve() {
  while (find_levels()) saturate_shortest_paths();
  std::vector<bool> reached(levels_.size());
  for (size_t vertex = 0; vertex < levels_.size(); ++vertex) reached[vertex] = levels_[vertex] >= 0;
  return reached;
}

// Each vertex's distance from the source over edges with room to spare. Returns whether the sink is in reach.
bool MinCut::find_levels() {
  levels_.assign(edges_from_.size(), -1);
  levels_[kSource] = 0;
  std::vector<int> queue{kSource};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const int index : edges_from_[queue[next]]) {
      const Edge& edge = edges_[index];
      if (edge.spare <= 0 || levels_[edge.to] >= 0) continue;
      levels_[edge.to] = levels_[queue[next]] + 1;
      queue.push_back(edge.to);
    }
  }
  return levels_[kSink] >= 0;
}

// The path is kept in a vector, since it may be as long as the model.
void MinCut::saturate_shortest_paths() {
  std::vector<size_t> tried(edges_from_.size());
  std::vector<int> path;
  while (true) {
    const int at = path.empty() ? kSource : edges_[path.back()].to;
    if (at == kSink) {
      double flow = kNever;
      for (const int index : path) flow = std::min(flow, edges_[index].spare);
      for (const int index : path) {
        edges_[index].spare -= flow;
        edges_[index ^ 1].spare += flow;
      }
      path.clear();
    } else if (tried[at] < edges_from_[at].size()) {
      const int index = edges_from_[at][tried[at]];
      if (edges_[index].spare > 0 && levels_[edges_[index].to] == levels_[at] + 1) {
        path.push_back(index);
      } else {
        ++tried[at];
      }
    } else if (path.empty()) {
      return;
    } else {
      levels_[at] = -1;  // a dead end
      path.pop_back();
    }
  }
}

}  // namespace cameo
