#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "server/repository/layout.h"

namespace cameo::server {

// Keeps track of the loads that are running or waiting for a thread, so that they can be stopped.
class RunningLoads {
 public:
  // The load counts as running for as long as the result lives. Its token is stopped by the calls below, and whenever
  // `caller` is.
  std::shared_ptr<const std::stop_token> add(const ModelSource& source, const std::stop_token& caller = {});

  bool contains(const std::string& name) const;

  void stop(const std::string& name);

  // Stops the loads of this source that began before its files last changed.
  void stop_outdated(const ModelSource& source);

  // This also stops every load that is added later.
  void stop_all() { everything_.request_stop(); }

 private:
  struct Load;
  std::vector<std::shared_ptr<Load>> loads_of(const std::string& name) const;

  std::stop_source everything_;
  mutable std::mutex mutex_;
  mutable std::multimap<std::string, std::weak_ptr<Load>> loads_;
};

}  // namespace cameo::server
