#pragma once

#include <list>

#include "calls.h"

namespace cameo::gpu {

// Turns work that repeats into CUDA graphs, which cost one launch instead of hundreds.
//
// The first time, work runs directly, and the libraries choose and load their kernels. The second time it is captured.
class Graphs {
 public:
  explicit Graphs(CUstream stream) : stream_(stream) {}

  void submit(const std::string& key, const std::function<void()>& work);

 private:
  struct Entry {
    std::string key;
    Owned<CUgraphExec, cuGraphExecDestroy> graph;
    bool was_captured = false;  // If this is set and there is no graph, the work cannot be captured.
  };

  void capture(Entry& entry, const std::function<void()>& work);

  CUstream stream_;
  std::list<Entry> entries_;  // The most recently used comes first.
};

}  // namespace cameo::gpu
