#include "engine/compiler/partition/min_cut.h"

#include <array>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#include <boost/property_map/function_property_map.hpp>
#include <map>

#include "ops/resources/stop.h"

namespace cameo {

std::vector<bool> MinCut::solve() const {
  using Traits = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>;
  struct Arc {
    double capacity = 0;
    double residual = 0;
    Traits::edge_descriptor reverse;
  };
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Arc> network(vertices_);

  // The algorithm subtracts residuals from capacities, so an edge that may never be cut needs a finite weight.
  double all_finite = 0;
  for (const Edge& edge : edges_) all_finite += edge.weight == kNever ? 0 : edge.weight;

  // The algorithm also allows only one edge each way between two vertices. An edge into the source or out of the sink
  // is never cut.
  std::map<std::pair<int, int>, std::array<double, 2>> weights;
  for (const auto& [from, to, weight] : edges_) {
    checkpoint(300);
    if (to != kSource && from != kSink)
      weights[std::minmax(from, to)][from > to] += std::min(weight, 2 * all_finite + 1);
  }
  for (const auto& [ends, weight] : weights) {
    checkpoint(200);
    const auto forward = boost::add_edge(ends.first, ends.second, Arc{weight[0]}, network).first;
    const auto backward = boost::add_edge(ends.second, ends.first, Arc{weight[1], 0, forward}, network).first;
    network[forward].reverse = backward;
  }

  // The algorithm reads residuals in all its loops, so that is where it can be stopped.
  const auto residuals =
      boost::make_function_property_map<Traits::edge_descriptor>([&network](Traits::edge_descriptor edge) -> double& {
        checkpoint(20);
        return network[edge].residual;
      });

  // In the end, the black vertices are those that the source still reaches.
  std::vector<boost::default_color_type> colours(vertices_);
  const auto index = get(boost::vertex_index, network);
  boost::boykov_kolmogorov_max_flow(network, get(&Arc::capacity, network), residuals, get(&Arc::reverse, network),
                                    boost::make_iterator_property_map(colours.begin(), index), index, kSource, kSink);
  std::vector<bool> is_with_source(vertices_);
  for (int vertex = 0; vertex < vertices_; ++vertex) is_with_source[vertex] = colours[vertex] == boost::black_color;
  return is_with_source;
}

}  // namespace cameo
