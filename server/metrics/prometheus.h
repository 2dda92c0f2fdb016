#pragma once

#include <string>

#include "server/models/servable.h"

namespace cameo::server {

// Returns the metrics of these models and of the process, in Prometheus's text format.
std::string prometheus_text(const std::vector<ServablePtr>& models, const ModelLoads& loads, int threads,
                            size_t memory_limit);

}  // namespace cameo::server
