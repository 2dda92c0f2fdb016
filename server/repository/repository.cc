#include "server/repository/repository.h"

#include <algorithm>

#include "server/core/fail.h"
#include "server/core/log.h"
#include "server/core/text.h"

namespace cameo::server {
namespace {

// When loading on demand, weights fill no more of the memory limit than this, so that there is room to run.
constexpr double kFullShare = 0.8;

}  // namespace

Repository::Repository(RepositoryOptions options, Engine& engine, Scheduler& scheduler)
    : options_(std::move(options)),
      loader_{engine, scheduler, options_.defaults, std::bind_front(&Repository::dispatch, this)},
      sources_(find_models(options_.paths)),
      loaders_(options_.load_threads) {}

Repository::Record& Repository::record_of(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return records_[name];
}

// A name is only ever looked up among those that a scan found, so no request can build a path.
ModelSource Repository::source_of(const std::string& name) const {
  check_model_name(name);
  const std::lock_guard lock(mutex_);
  const auto found = sources_.find(name);
  if (found == sources_.end()) fail(ErrorCode::kNotFound, "the repository has no model named '{}'", name);
  return found->second;
}

// Returns the scan before this one.
ModelSources Repository::replace_sources(ModelSources scan) {
  const std::lock_guard lock(mutex_);
  return std::exchange(sources_, std::move(scan));
}

void Repository::start(std::function<void(std::vector<Error>)> done) {
  std::unique_lock lock(mutex_);
  const std::vector<std::string>& listed = options_.startup_models;
  const bool wants_all = options_.mode != ControlMode::kExplicit && !options_.load_on_demand;
  std::set<std::string> names(listed.begin(), listed.end());
  if (names.erase("*") > 0 || wants_all) {
    for (const auto& [name, source] : sources_) names.insert(name);
  }
  if (sources_.empty() && options_.mode == ControlMode::kNone) {
    fail(ErrorCode::kNotFound, "no .onnx file or model folder is in {}", join(options_.paths));
  }
  missing_ = names;
  lock.unlock();
  for (const std::string& name : names) catalog_.mark_loading(source_of(name).name);

  // The last load to let go of the list reports it.
  const std::shared_ptr<std::vector<Error>> errors(new std::vector<Error>, [done = std::move(done)](auto* list) {
    done(std::move(*list));
    delete list;
  });
  for (const std::string& name : names) {
    loaders_.post([this, name, errors] {
      const std::optional<Error> error = attempt([&] { load_source(source_of(name), "", {}); });
      const std::lock_guard errors_lock(mutex_);
      if (error && !stopping_) errors->push_back(*error);
    });
  }
}

bool Repository::is_complete() const {
  const std::lock_guard lock(mutex_);
  return missing_.empty();
}

std::vector<std::string> Repository::load(const std::string& name, const LoadOverrides& overrides) {
  check_model_name(name);
  replace_sources(find_models(options_.paths));
  if (overrides.files.empty()) return load_source(source_of(name), overrides.config, {});

  if (!options_.allow_upload) {
    fail(ErrorCode::kUnsupported, "uploading models is off; start the server with --allow-model-upload");
  }
  if (overrides.config.empty()) reject("uploaded files need the parameter 'config' too");
  return load_source(Upload(name, overrides.files).source(), overrides.config, {});
}

std::vector<std::string> Repository::load_source(const ModelSource& source, const std::string& json,
                                                 const Ancestors& ancestors) {
  const std::string& name = source.name;
  const uint64_t fingerprint = source.fingerprint();
  Record& record = record_of(name);
  std::unique_lock lock(record.loading, std::defer_lock);
  std::string version;

  const std::optional<Error> error = attempt([&] {
    if (stopping_) fail(ErrorCode::kUnavailable, "the server is stopping");
    const Config config(source, json, options_.config_name);
    std::unique_lock wiring(wiring_, std::defer_lock);
    if (!config.steps().empty()) wiring.lock();
    // Before taking the lock, so that no thread ever holds those of two models.
    load_members(name, config.steps(), ancestors);

    lock.lock();
    catalog_.mark_loading(name);
    const bool is_new = catalog_.versions_of(name).empty();
    const auto load = [&] { catalog_.publish(name, load_versions(config, std::hash<std::string>()(json), version)); };
    for (int retries = options_.load_retries; const std::optional<Error> failure = attempt(load); --retries) {
      if (retries == 0 || stopping_) throw Error(*failure);
      log(Level::kWarning, "retrying the load", {{"model", name}, {"version", version}, {"error", failure->what()}});
    }
    record.is_only_a_member = !ancestors.empty() && (is_new || record.is_only_a_member);
    if (std::vector ignored = config.ignored(); ignored != std::exchange(record.ignored, ignored) && !ignored.empty()) {
      log(Level::kWarning, "parts of the config have no effect", {{"model", name}, {"ignored", join(ignored)}});
    }
  });
  if (!lock) lock.lock();
  record.tried = fingerprint;
  if (error) {
    catalog_.mark_failed(name, version, error->what());
    log(Level::kError, "load failed", {{"model", name}, {"version", version}, {"error", error->what()}});
    throw error->within(fmt::format("failed to load '{}'", name));
  }
  const Versions pinned = catalog_.versions_of(name);  // against other loads, which evict too
  while (options_.load_on_demand && memory_in_use() > kFullShare * memory_limit() && evict_one(name)) continue;
  stop_missing(name);
  return record.ignored;
}

// Members that are loaded are left as they are, but walked all the same, to find a cycle.
void Repository::load_members(const std::string& name, const std::vector<EnsembleStep>& steps, Ancestors ancestors) {
  ancestors.push_back(name);
  for (const EnsembleStep& step : steps) {
    if (std::ranges::count(ancestors, step.model) > 0) {
      fail(ErrorCode::kInvalidModel, "the ensembles form a cycle: {} -> {}", join(ancestors, " -> "), step.model);
    }
    if (catalog_.versions_of(step.model).empty()) load_source(source_of(step.model), "", ancestors);
    const ServablePtr member = catalog_.find(step.model, step.version);
    load_members(step.model, member->spec().steps, ancestors);
    Ensemble::check_member(step, member->spec().signature);
  }
}

// Keeps the versions whose files have not changed. After a failure, `current` is the one at fault.
Versions Repository::load_versions(const Config& config, uint64_t salt, std::string& current) {
  const ModelSource& source = config.source();
  Versions served = catalog_.versions_of(source.name);
  Versions versions;
  for (const int64_t version : config.versions()) {
    current = std::to_string(version);
    const uint64_t fingerprint = source.fingerprint(version);
    LoadedVersion& loaded = versions[version] = served[version];
    if (loaded.servable && loaded.fingerprint == fingerprint + salt) continue;

    const auto statistics = loaded.servable ? loaded.servable->statistics() : std::make_shared<Statistics>();
    while (auto error = attempt([&] { loaded = {loader_.load(config, version, statistics), fingerprint + salt}; })) {
      const bool may_evict = options_.load_on_demand && error->code() == ErrorCode::kResourceExhausted;
      if (!may_evict || !evict_one(source.name)) throw Error(*error);
    }
    if (source.fingerprint(version) != fingerprint) {
      fail(ErrorCode::kUnavailable, "its files changed while they were being read");
    }
    log(Level::kInfo, "loaded", {{"model", source.name}, {"version", current}});
  }
  return versions;
}

bool Repository::evict_one(const std::string& except) {
  const std::optional<std::string> name = catalog_.least_recently_used(except);
  if (name) withdraw(*name, "evicted");
  return name.has_value();
}

void Repository::withdraw(const std::string& name, const std::string& reason) {
  catalog_.withdraw(name, reason);
  log(Level::kInfo, reason, {{"model", name}});
  stop_missing(name);
}

void Repository::stop_missing(const std::string& name) {
  std::unique_lock lock(mutex_);
  if (missing_.erase(name) == 0) return;
  lock.unlock();
  on_change_();
}

void Repository::unload(const std::string& name, bool with_dependents) {
  if (catalog_.versions_of(name).empty()) source_of(name);  // which throws for a name that means nothing
  std::set<std::string> members;
  {
    const std::lock_guard lock(record_of(name).loading);
    for (const auto& [number, loaded] : catalog_.versions_of(name)) {
      for (const EnsembleStep& step : loaded.servable->spec().steps) members.insert(step.model);
    }
    withdraw(name, "unloaded");
  }
  if (!with_dependents) return;
  for (const ServablePtr& other : catalog_.all()) {
    for (const EnsembleStep& step : other->spec().steps) members.erase(step.model);
  }
  for (const std::string& member : members) {
    if (record_of(member).is_only_a_member) unload(member, true);
  }
}

void Repository::poll() {
  const ModelSources now = find_models(options_.paths);
  for (const auto& [name, source] : replace_sources(now)) {
    if (now.contains(name)) continue;
    Record& record = record_of(name);
    const std::lock_guard lock(record.loading);
    record.tried = 0;
    withdraw(name, "removed");
  }

  bool loaded_any = false;
  std::vector<const ModelSource*> still_failing;
  for (const auto& [name, source] : now) {
    if (is_cold(name)) continue;
    if (record_of(name).tried != source.fingerprint()) {
      loaded_any |= !attempt([&, &source = source] { load_source(source, "", {}); });
    } else if (catalog_.versions_of(name).empty()) {
      still_failing.push_back(&source);
    }
  }
  // One of them may be an ensemble that was waiting for a member.
  if (!loaded_any) return;
  for (const ModelSource* source : still_failing) attempt([&] { load_source(*source, "", {}); });
}

std::vector<IndexRow> Repository::index() const {
  std::vector<IndexRow> rows = catalog_.index();
  ModelSources never_loaded = find_models(options_.paths);
  for (const IndexRow& row : rows) never_loaded.erase(row.name);
  for (const auto& [name, source] : never_loaded) rows.push_back({name});
  std::ranges::stable_sort(rows, {}, &IndexRow::name);
  return rows;
}

// Whether it is there to be loaded on demand, and is not loaded.
bool Repository::is_cold(const std::string& name) const {
  if (!options_.load_on_demand || !catalog_.versions_of(name).empty()) return false;
  const std::lock_guard lock(mutex_);
  return sources_.contains(name);
}

ServablePtr Repository::find(const std::string& name, const std::string& version) {
  if (is_cold(name)) load_source(source_of(name), "", {});
  return catalog_.find(name, version);
}

bool Repository::is_ready(const std::string& name, const std::string& version) const {
  const std::optional<Error> error = attempt([&] { catalog_.find(name, version); });
  return !error || (is_cold(name) && error->code() == ErrorCode::kNotFound);
}

void Repository::dispatch(const InferencePtr& inference, const Done& done) {
  if (!options_.load_on_demand) return route(inference, done, std::nullopt);

  const std::string& name = inference->model;
  catalog_.touch(name);
  const Versions pinned = catalog_.versions_of(name);  // against eviction, from here to the queue
  std::unique_lock lock(mutex_);
  if (!waiting_.contains(name) && (!pinned.empty() || !sources_.contains(name))) {
    lock.unlock();
    return route(inference, done, std::nullopt);
  }
  const auto [queue, is_first] = waiting_.try_emplace(name);
  if (queue->second.size() >= options_.defaults.max_queue_size) {
    lock.unlock();
    return route(inference, done,
                 Error(ErrorCode::kUnavailable, "Exceeds maximum queue size (--max-queue-size) while the model loads"));
  }
  queue->second.emplace_back(inference, done);
  if (is_first) loaders_.post([this, name] { load_for_waiting(name); });
}

void Repository::load_for_waiting(const std::string& name) {
  ServablePtr pinned;
  const std::optional<Error> error = attempt([&] { pinned = find(name, ""); });
  while (true) {
    std::unique_lock lock(mutex_);
    const auto ready = std::exchange(waiting_[name], {});
    if (ready.empty()) return void(waiting_.erase(name));
    lock.unlock();
    for (const auto& [inference, done] : ready) route(inference, done, error);
  }
}

void Repository::route(const InferencePtr& inference, const Done& done, std::optional<Error> error) {
  ServablePtr model;
  const SequenceStep* step = inference->sequence ? &*inference->sequence : nullptr;
  if (!error) error = attempt([&] { model = catalog_.find(inference->model, inference->version, step); });
  if (model) return model->infer(inference, done);
  inference->error = std::move(error);
  done();
}

}  // namespace cameo::server
