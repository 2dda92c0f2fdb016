#pragma once

#include <unordered_map>

#include "engine/compiler/interface/target.h"

namespace cameo {

// Which parts of a graph are not on the host.
struct DeviceShares {
  std::unordered_map<const Node*, const DeviceExecutor*> nodes;  // transfers included, but not views
  std::unordered_map<const Value*, const DeviceExecutor*> values;
  std::unordered_map<const Node*, std::string> declined;  // why a device did not get the node

  // Null for the host.
  const DeviceExecutor* of(const Node* node) const { return nodes.contains(node) ? nodes.at(node) : nullptr; }
  const DeviceExecutor* of(const Value* value) const { return values.contains(value) ? values.at(value) : nullptr; }
};

// Gives each device in turn those of the remaining nodes that save the most time, counting the copies at their borders,
// and adds those copies to the graph. Copies of the graph's own inputs and outputs count only in a loop: once for each
// request, they are the price of asking for a device. State that a device makes is left there, and is expected there
// the next time.
DeviceShares share_among_devices(Graph& graph, const Target& target);

}  // namespace cameo
