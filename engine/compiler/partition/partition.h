#pragma once

#include <unordered_map>

#include "engine/compiler/interface/target.h"

namespace cameo {

// DeviceAssignment records which nodes and values of a graph are on which device.
struct DeviceAssignment {
  // This includes uploads and downloads, but not views.
  std::unordered_map<const Node*, const DeviceExecutor*> nodes;
  std::unordered_map<const Value*, const DeviceExecutor*> values;
  std::unordered_map<const Node*, std::string> declined;  // Says why a device did not get the node.

  // These return null for a node or value on the host.
  const DeviceExecutor* of(const Node* node) const { return nodes.contains(node) ? nodes.at(node) : nullptr; }
  const DeviceExecutor* of(const Value* value) const { return values.contains(value) ? values.at(value) : nullptr; }
};

// Gives each device in turn those of the remaining nodes that save the most time, counting the copies to and from the
// device, and adds those copies to the graph. Copies of the graph's own inputs and outputs count only inside a loop.
// Elsewhere they happen once for each request, and a user who asks for a device accepts that cost. State that a device
// produces stays on the device, and the next request expects to find it there.
DeviceAssignment share_among_devices(Graph& graph, const Target& target);

}  // namespace cameo
