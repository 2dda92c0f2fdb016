#pragma once

#include <string>

#include "cameo/report.h"

namespace cameo::cli {

// Returns an HTML page that shows the arena over time, and the steps. The page needs no other file and no script.
std::string plan_page(const std::string& title, const PlanReport& plan);

}  // namespace cameo::cli
