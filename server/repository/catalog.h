#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/models/servable.h"
#include "server/repository/layout.h"

namespace cameo::server {

struct LoadedVersion {
  ServablePtr servable;
  uint64_t fingerprint = 0;  // This covers the version's folder, and any config that a client sent.
  std::shared_ptr<const FileStamps> files;
};

using Versions = std::map<int64_t, LoadedVersion>;

struct IndexRow {
  std::string name;
  std::string version;
  std::string state;
  std::string reason;
};

// Records which models are being served, and why the others are not. No call waits for a disk or a load.
class Catalog {
 public:
  // Returns that version of the model, or the highest if `version` is empty. Throws with the reason if it is not
  // served.
  ServablePtr find(const std::string& name, const std::string& version) const;

  Versions versions_of(const std::string& name) const;
  std::vector<ServablePtr> all() const;
  std::vector<IndexRow> index() const;

  // Returns the versions that were replaced, but still have requests or sequences.
  std::vector<ServablePtr> replaced() const;

  // Notes that the model has just been used.
  void touch(const std::string& name);

  // Returns the least recently used of the models that nothing is using at the moment.
  std::optional<std::string> least_recently_used(const std::string& except) const;

  void mark_loading(const std::string& name);
  void mark_stopped(const std::string& name);

  // Records a failed load. Whatever was being served stays. `version` is empty if no single version is at fault.
  void mark_failed(const std::string& name, const std::string& version, const std::string& reason);

  // Switches to the new versions at once. Requests that have found the old versions finish on them.
  void publish(const std::string& name, Versions versions);

  void withdraw(const std::string& name, const std::string& reason);

 private:
  struct Entry {
    Versions versions;
    std::vector<std::weak_ptr<Servable>> replaced;
    std::vector<IndexRow> unavailable;  // These are the versions that failed or were withdrawn.
    bool is_loading = false;
    bool has_failed = false;
    Time last_used;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace cameo::server
