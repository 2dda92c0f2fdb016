#include <filesystem>

#include "cameo/downloads.h"
#include "tasks/folders/layout.h"
#include "tasks/hub/fetch.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo {

ModelLocation locate_model(const std::string& source, const FetchObserver& observer) {
  namespace fs = std::filesystem;
  if (source.starts_with(tasks::kHubScheme))
    return within(source, [&] { return tasks::fetch_model(source, observer); });

  std::error_code absent;
  const size_t colon = fs::exists(source, absent) ? std::string::npos : source.rfind(':');
  const std::string folder = source.substr(0, colon);
  if (!fs::is_directory(folder, absent)) return source.empty() ? ModelLocation() : tasks::location_of(source);

  const std::string variant = colon == std::string::npos ? "" : source.substr(colon + 1);
  const std::optional<std::string> graph = tasks::find_graph(folder, variant);
  if (!graph && !variant.empty()) {
    fail(ErrorCode::kNotFound, "{} has no {}", folder, join(tasks::graph_paths(variant), " or "));
  }
  // For a folder with no such graph, the engine lists the ones that it has.
  ModelLocation location = graph ? tasks::location_of(*graph) : ModelLocation{.graph = folder};
  location.name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
  return location;
}

ModelLocation locate_model(const std::string& source, const FetchObserver& observer, const std::stop_token& stop) {
  ModelLocation location;
  const auto locate = [&] { location = locate_model(source, observer); };
  if (const auto error = attempt_unless([&] { return stop.stop_requested(); }, locate)) throw Error(*error);
  return location;
}

}  // namespace cameo
