#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/repository/catalog.h"
#include "server/repository/load_attempt.h"
#include "server/repository/loader.h"
#include "server/sequences/transaction.h"
#include "server/threads/worker_pool.h"

namespace cameo::server {

// What a client may send in place of the model's own config and files.
struct LoadOverrides {
  std::string config;  // JSON
  std::map<std::string, std::string_view> files;
};

// Keeps the catalog in step with the files: loads, reloads, unloads and evicts.
class Repository {
 public:
  // Throws if a path cannot be read. Loads nothing yet.
  Repository(RepositoryOptions options, Engine& engine, Scheduler& scheduler);

  const RepositoryOptions& options() const { return options_; }
  const Catalog& catalog() const { return catalog_; }

  // The threads for whatever may load a model.
  WorkerPool& loaders() { return loaders_; }

  // Loads in the background what the options ask for at the start, then calls `done` with the errors.
  void start(std::function<void(std::vector<Error>)> done);

  // Whether every model that was asked for at the start, and still is, is being served.
  bool is_complete() const;

  // Loads that have not begun will fail.
  void stop() { stopping_ = true; }

  // Sends a client's inference to its model, and never blocks. One that waits for a load on demand keeps its order. A
  // step of a sequence waits for its turn, and gets a transaction that the caller must settle.
  void submit(const InferencePtr& inference, const Done& done);

  // The present work of every version that is served, or was replaced and is still in use.
  ModelLoads loads() const;

  // As the catalog's, but waits for a load on demand.
  ServablePtr find(const std::string& name, const std::string& version);

  // Whether a request would be served, if need be after a load on demand.
  bool is_ready(const std::string& name, const std::string& version) const;

  // Unloads the model that has been idle for longest, other than `except`. Returns false if every model is in use.
  bool evict_one(const std::string& except);

  // The rest block. If a load fails, what was being served stays. It returns its warnings.
  std::vector<std::string> load(const std::string& name, const LoadOverrides& overrides = {});
  void unload(const std::string& name, bool with_dependents);
  void poll();
  std::vector<IndexRow> index() const;

 private:
  // What the repository remembers of a model, loaded or not.
  struct Record {
    std::mutex loading;  // held for a whole load or unload; it guards `ignored`
    std::vector<std::string> ignored;
    LoadAttempt last;                            // The repository's own lock guards this.
    std::atomic<bool> is_only_a_member = false;  // loaded for an ensemble, and not for itself
  };
  using Ancestors = std::vector<std::string>;  // the ensembles that are waiting for a load

  Record& record_of(const std::string& name);
  ModelSource source_of(const std::string& name) const;
  ModelSources replace_sources(ModelSources scan);
  bool is_cold(const std::string& name) const;
  LoadAttempt last_attempt(const std::string& name);

  bool needs_load_as_member(const std::string& name);
  std::vector<std::string> load_source(const ModelSource& source, const std::string& json, const Ancestors& ancestors);
  std::vector<ServablePtr> load_members(const std::string& name, const std::vector<EnsembleStep>& steps,
                                        Ancestors ancestors);
  Versions load_versions(const Config& config, uint64_t salt, FileStamps& files, std::string& current);
  void withdraw(const std::string& name, const std::string& reason);
  void stop_missing(const std::string& name);

  void add_members(const std::string& name, const std::string& version,
                   std::vector<SequenceTable::Member>& members) const;
  void dispatch(const InferencePtr& inference, const Done& done);
  void route(const InferencePtr& inference, const Done& done, std::optional<Error> error);
  void find_model(Inference& inference, ServablePtr& model) const;
  void load_for_waiting(const std::string& name);

  const RepositoryOptions options_;
  const Loader loader_;
  Catalog catalog_;
  std::atomic<bool> stopping_ = false;

  mutable std::mutex mutex_;
  ModelSources sources_;  // at the last scan
  std::map<std::string, Record> records_;
  std::set<std::string> missing_;  // asked for at the start, and not being served
  std::map<std::string, std::deque<std::pair<InferencePtr, Done>>> waiting_;

  std::atomic<uint64_t> polls_ = 0;

  SequenceTable sequences_;
  WorkerPool loaders_;           // last, so that its tasks end first
  std::recursive_mutex wiring_;  // one ensemble loads at a time, or two could close a cycle that neither sees
};

}  // namespace cameo::server
