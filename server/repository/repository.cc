#include "server/repository/repository.h"

#include <algorithm>

#include "cameo/reclaim.h"
#include "server/logging/log.h"
#include "server/metrics/events.h"
#include "server/models/ensemble_wiring.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

// When loading on demand, idle models are evicted above this share of the memory limit, so that there is room to run.
constexpr double kFullShare = 0.8;

void check_not_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(ErrorCode::kCancelled, "the load was stopped");
}

// The lock may belong to a load that never ends, so the wait for it must be stoppable too.
template <typename Lock>
void lock_unless_stopped(Lock& lock, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kLookInterval(10);
  do check_not_stopped(stop);
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kLookInterval));
}

}  // namespace

Repository::Repository(RepositoryOptions options, Engine& engine, Scheduler& scheduler, Dispatch dispatch,
                       Convert convert, std::function<void(const std::string&)> on_unloaded)
    : options_(std::move(options)),
      loader_{engine, scheduler, options_.defaults, std::move(dispatch), std::move(convert)},
      on_unloaded_(std::move(on_unloaded)),
      sources_(find_models(options_.paths, options_.named)),
      loaders_(options_.load_threads) {}

Repository::Record& Repository::record_of(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return records_[name];
}

LoadAttempt Repository::last_attempt(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return records_[name].last;
}

// A name is only ever looked up among those that a scan found, so no request can build a path.
ModelSource Repository::source_of(const std::string& name) const {
  check_model_name(name);
  const std::lock_guard lock(mutex_);
  const auto found = sources_.find(name);
  if (found == sources_.end()) fail(ErrorCode::kNotFound, "the repository has no model named '{}'", name);
  return found->second;
}

// Stores the new scan, and returns the one before it.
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

  // Every load shares this list of errors. When the last of them releases it, the deleter reports it.
  const std::shared_ptr<std::vector<Error>> errors(new std::vector<Error>, [done = std::move(done)](auto* list) {
    done(std::move(*list));
    delete list;
  });
  for (const std::string& name : names) {
    load_in_background(source_of(name), [this, errors](const Error& error) {
      const std::lock_guard errors_lock(mutex_);
      errors->push_back(error);
    });
  }
}

void Repository::load_in_background(const ModelSource& source, std::function<void(const Error&)> on_failure) {
  loaders_.post([this, source, stop = running_loads_.add(source), on_failure = std::move(on_failure)] {
    const std::optional<Error> error = attempt([&] { load_source(source, "", {}, *stop); });
    if (error && error->code() != ErrorCode::kCancelled && on_failure) on_failure(*error);
  });
}

bool Repository::is_complete() const {
  const std::lock_guard lock(mutex_);
  return missing_.empty();
}

std::vector<std::string> Repository::load(const std::string& name, const LoadOverrides& overrides,
                                          const std::stop_token& stop) {
  check_model_name(name);
  replace_sources(find_models(options_.paths, options_.named));
  if (overrides.files.empty()) {
    const ModelSource source = source_of(name);
    running_loads_.stop_outdated(source);
    return load_source(source, overrides.config, {}, stop);
  }

  if (!options_.allow_upload) {
    fail(ErrorCode::kUnsupported, "uploading models is off; start the server with --allow-model-upload");
  }
  if (overrides.config.empty()) reject("uploaded files need the parameter 'config' too");
  return load_source(Upload(name, overrides.files).source(), overrides.config, {}, stop);
}

// As in Triton, a client's load of an ensemble also reloads each member whose files have changed.
bool Repository::needs_load_as_member(const std::string& name) {
  if (catalog_.versions_of(name).empty()) return true;
  ModelSource source;
  if (options_.mode != ControlMode::kExplicit || attempt([&] { source = source_of(name); })) return false;
  const LoadAttempt last = last_attempt(name);
  return last.was_of(source) && last.is_outdated(source);
}

std::vector<std::string> Repository::load_source(const ModelSource& source, const std::string& json,
                                                 const Ancestors& ancestors, const std::stop_token& caller) {
  const std::shared_ptr<const std::stop_token> running = running_loads_.add(source, caller);
  const std::stop_token& stop = *running;
  const std::string& name = source.name;
  LoadAttempt tried(source, json);
  tried.publications = publications_;
  std::vector<std::string> warnings;
  Record& record = record_of(name);
  std::unique_lock lock(record.loading, std::defer_lock);
  std::string version;

  const std::optional<Error> error = attempt([&] {
    check_not_stopped(stop);
    const Config config(source, json, options_.config_name);
    std::unique_lock wiring(wiring_, std::defer_lock);
    tried.is_ensemble = !config.steps().empty();
    if (tried.is_ensemble) lock_unless_stopped(wiring, stop);
    // The members load before this model's lock is taken, so that no thread ever holds the locks of two models.
    const std::vector<ServablePtr> members = load_members(name, config.steps(), ancestors, stop);

    lock_unless_stopped(lock, stop);
    catalog_.mark_loading(name);
    const bool is_new = catalog_.versions_of(name).empty();
    Versions versions;
    const auto load = [&] {
      versions = load_versions(config, std::hash<std::string>()(json), tried.files, version, stop);
    };
    for (int retries = options_.load_retries; const std::optional<Error> failure = attempt(load); --retries) {
      if (retries == 0 || stop.stop_requested()) throw Error(*failure);
      log(Level::kWarning, "retrying the load", {{"model", name}, {"version", version}, {"error", failure->what()}});
    }
    const ModelSpec& highest = versions.rbegin()->second.servable->spec();
    if (tried.is_ensemble) check_members(highest, members);
    warnings = highest.warnings;
    check_not_stopped(stop);
    catalog_.publish(name, std::move(versions));
    ++publications_;
    record.is_only_a_member = !ancestors.empty() && (is_new || record.is_only_a_member);
    if (std::vector ignored = config.ignored(); ignored != std::exchange(record.ignored, ignored) && !ignored.empty()) {
      log(Level::kWarning, "parts of the config have no effect", {{"model", name}, {"ignored", join(ignored)}});
    }
  });
  if (!lock) attempt([&] { lock_unless_stopped(lock, stop); });
  if (error && stop.stop_requested()) {
    if (lock) catalog_.mark_stopped(name);
    log(Level::kInfo, "load stopped", {{"model", name}});
    fail(ErrorCode::kCancelled, "the load of '{}' was stopped", name);
  }
  {
    const std::lock_guard records_lock(mutex_);
    if (error) tried.note_failure(*error, record.last, polls_);
    record.last = std::move(tried);
  }
  if (error) {
    count_failed_load(name);
    catalog_.mark_failed(name, version, error->what());
    log(Level::kError, "load failed", {{"model", name}, {"version", version}, {"error", error->what()}});
    throw error->within(fmt::format("failed to load '{}'", name));
  }
  // Holding the versions keeps other loads from evicting this model meanwhile.
  const Versions pinned = catalog_.versions_of(name);
  while (options_.load_on_demand && memory_in_use() > kFullShare * memory_limit() && (reclaim_one() || evict_one(name)))
    continue;
  stop_loads_if_removed(name);
  for (const std::string& field : record.ignored) warnings.push_back(field + " has no effect");
  return warnings;
}

// Loads the members where necessary, and returns the model of each step. Members that need no load are walked all the
// same, to find any cycle.
std::vector<ServablePtr> Repository::load_members(const std::string& name, const std::vector<EnsembleStep>& steps,
                                                  Ancestors ancestors, const std::stop_token& stop) {
  ancestors.push_back(name);
  std::vector<ServablePtr> members;
  for (const EnsembleStep& step : steps) {
    if (std::ranges::count(ancestors, step.model) > 0) {
      fail(ErrorCode::kInvalidModel, "the ensembles form a cycle: {} -> {}", join(ancestors, " -> "), step.model);
    }
    if (needs_load_as_member(step.model)) load_source(source_of(step.model), "", ancestors, stop);
    members.push_back(catalog_.find(step.model, step.version));
    load_members(step.model, members.back()->spec().steps, ancestors, stop);
  }
  return members;
}

// Loads the versions whose files have changed, and keeps the others. After a failure, `current` is the version at
// fault.
Versions Repository::load_versions(const Config& config, uint64_t salt, FileStamps& files, std::string& current,
                                   const std::stop_token& stop) {
  const ModelSource& source = config.source();
  Versions served = catalog_.versions_of(source.name);
  Versions versions;
  for (const int64_t version : config.versions()) {
    current = std::to_string(version);
    const uint64_t fingerprint = source.fingerprint(version);
    LoadedVersion& loaded = versions[version] = served[version];
    if (loaded.servable && loaded.fingerprint == fingerprint + salt && loaded.files->are_current()) {
      files.add(*loaded.files);
      continue;
    }

    const auto statistics = loaded.servable ? loaded.servable->statistics() : std::make_shared<Statistics>();
    const auto own_files = std::make_shared<FileStamps>();
    while (auto error = attempt([&] {
             loaded = {loader_.load(config, version, statistics, *own_files, stop), fingerprint + salt, own_files};
           })) {
      files.add(*own_files);
      const bool may_evict = options_.load_on_demand && error->code() == ErrorCode::kResourceExhausted;
      if (!may_evict || !evict_one(source.name)) throw Error(*error);
    }
    files.add(*own_files);
    if (source.fingerprint(version) != fingerprint || !own_files->are_current()) {
      fail(ErrorCode::kUnavailable, "its files changed while they were being read");
    }
    // A tokenizer that is half copied must not replace one that works. A task without one comes unasked, so its fault
    // must not keep a new graph from the clients that send tensors.
    const TaskSetup& setup = loaded.servable->spec().task_setup;
    const ServablePtr& old = served[version].servable;
    if (old && old->spec().task_setup.task && old->spec().task_setup.tokenizer && setup.has_fault) {
      throw Error(ErrorCode::kInvalidModel, setup.why_no_task);
    }
    log(Level::kInfo, "loaded", {{"model", source.name}, {"version", current}});
    for (const std::string& warning : loaded.servable->spec().warnings) {
      log(Level::kWarning, warning, {{"model", source.name}, {"version", current}});
    }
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
  if (on_unloaded_) on_unloaded_(name);
  log(Level::kInfo, reason, {{"model", name}});
  stop_loads_if_removed(name);
}

void Repository::stop_loads_if_removed(const std::string& name) {
  const std::lock_guard lock(mutex_);
  missing_.erase(name);
}

void Repository::unload(const std::string& name, bool with_dependents) {
  if (catalog_.versions_of(name).empty()) source_of(name);  // This throws if no model has the name.
  running_loads_.stop(name);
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
  const ModelSources now = find_models(options_.paths, options_.named);
  for (const auto& [name, source] : replace_sources(now)) {
    if (now.contains(name)) continue;
    running_loads_.stop(name);
    Record& record = record_of(name);
    const std::lock_guard lock(record.loading);
    withdraw(name, "removed");
    const std::lock_guard records_lock(mutex_);
    record.last = {};
  }

  const uint64_t poll = ++polls_;
  for (const auto& [name, source] : now) {
    running_loads_.stop_outdated(source);
    if (is_cold(name) || running_loads_.contains(name)) continue;
    const LoadAttempt last = last_attempt(name);
    const bool may_have_its_members_now = last.is_ensemble && last.has_failed() && last.publications != publications_;
    if (last.is_outdated(source) || last.is_worth_repeating(poll) || may_have_its_members_now)
      load_in_background(source);
  }
}

std::vector<IndexRow> Repository::index() const {
  std::vector<IndexRow> rows = catalog_.index();
  ModelSources never_loaded = find_models(options_.paths, options_.named);
  for (const IndexRow& row : rows) never_loaded.erase(row.name);
  for (const auto& [name, source] : never_loaded) rows.push_back({name});
  std::ranges::stable_sort(rows, {}, &IndexRow::name);
  return rows;
}

bool Repository::is_cold(const std::string& name) const {
  return options_.load_on_demand && catalog_.versions_of(name).empty() && has_source(name);
}

bool Repository::has_source(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return sources_.contains(name);
}

std::vector<std::string> Repository::names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, source] : sources_) names.push_back(name);
  return names;
}

ServablePtr Repository::find(const std::string& name, const std::string& version) {
  // Another request may evict the model between the end of its load and this look-up.
  constexpr int kMostLoads = 3;
  Versions pinned = catalog_.versions_of(name);
  for (int loads = 0; pinned.empty() && loads < kMostLoads && is_cold(name); ++loads) {
    load_source(source_of(name), "", {}, {});
    pinned = catalog_.versions_of(name);
  }
  return catalog_.find(name, version);
}

bool Repository::is_ready(const std::string& name, const std::string& version) const {
  const std::optional<Error> error = attempt([&] { catalog_.find(name, version); });
  return !error || (is_cold(name) && error->code() == ErrorCode::kNotFound);
}

}  // namespace cameo::server
