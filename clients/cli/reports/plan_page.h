#pragma once

#include <string>

#include "cameo/report.h"

namespace cameo::cli {

// One HTML page, which needs no other file and no script: the arena over time, and the steps.
std::string plan_page(const std::string& title, const PlanReport& plan);

}  // namespace cameo::cli
