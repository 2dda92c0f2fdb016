#include "server/repository/repository.h"

#include <algorithm>

#include "cameo/reclaim.h"
#include "server/diagnostics/errors.h"
#include "server/logging/log.h"
#include "server/metrics/events.h"
#include "server/models/ensemble_wiring.h"
#include "server/text/text.h"

namespace cameo::server {
namespace {

// When loading on demand, weights fill no more of the memory limit than this, so that there is room to run.
constexpr double kFullShare = 0.8;

}  // namespace

Repository::Repository(RepositoryOptions options, Engine& engine, Scheduler& scheduler)
    : options_(std::move(options)),
      loader_{engine, scheduler, options_.defaults, std::bind_front(&Repository::dispatch, this)},
      sources_(find_models(options_.paths)),
      sequences_(options_.defaults.max_queue_size),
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

// As in Triton, a client's load of an ensemble also reloads each member whose files have changed.
bool Repository::needs_load_as_member(const std::string& name) {
  if (catalog_.versions_of(name).empty()) return true;
  ModelSource source;
  if (options_.mode != ControlMode::kExplicit || attempt([&] { source = source_of(name); })) return false;
  const LoadAttempt last = last_attempt(name);
  return last.was_of(source) && last.is_outdated(source);
}

std::vector<std::string> Repository::load_source(const ModelSource& source, const std::string& json,
                                                 const Ancestors& ancestors) {
  const std::string& name = source.name;
  LoadAttempt tried(source, json);
  std::vector<std::string> warnings;
  Record& record = record_of(name);
  std::unique_lock lock(record.loading, std::defer_lock);
  std::string version;

  const std::optional<Error> error = attempt([&] {
    if (stopping_) fail(ErrorCode::kUnavailable, "the server is stopping");
    const Config config(source, json, options_.config_name);
    std::unique_lock wiring(wiring_, std::defer_lock);
    tried.is_ensemble = !config.steps().empty();
    if (tried.is_ensemble) wiring.lock();
    // Before taking the lock, so that no thread ever holds those of two models.
    const std::vector<ServablePtr> members = load_members(name, config.steps(), ancestors);

    lock.lock();
    catalog_.mark_loading(name);
    const bool is_new = catalog_.versions_of(name).empty();
    Versions versions;
    const auto load = [&] { versions = load_versions(config, std::hash<std::string>()(json), tried.files, version); };
    for (int retries = options_.load_retries; const std::optional<Error> failure = attempt(load); --retries) {
      if (retries == 0 || stopping_) throw Error(*failure);
      log(Level::kWarning, "retrying the load", {{"model", name}, {"version", version}, {"error", failure->what()}});
    }
    const ModelSpec& highest = versions.rbegin()->second.servable->spec();
    if (tried.is_ensemble) check_members(highest, members);
    warnings = highest.warnings;
    catalog_.publish(name, std::move(versions));
    record.is_only_a_member = !ancestors.empty() && (is_new || record.is_only_a_member);
    if (std::vector ignored = config.ignored(); ignored != std::exchange(record.ignored, ignored) && !ignored.empty()) {
      log(Level::kWarning, "parts of the config have no effect", {{"model", name}, {"ignored", join(ignored)}});
    }
  });
  if (!lock) lock.lock();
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
  const Versions pinned = catalog_.versions_of(name);  // against other loads, which evict too
  while (options_.load_on_demand && memory_in_use() > kFullShare * memory_limit() && (reclaim_one() || evict_one(name)))
    continue;
  stop_missing(name);
  for (const std::string& field : record.ignored) warnings.push_back(field + " has no effect");
  return warnings;
}

// Returns the model of each step. Members that need no load are walked all the same, to find a cycle.
std::vector<ServablePtr> Repository::load_members(const std::string& name, const std::vector<EnsembleStep>& steps,
                                                  Ancestors ancestors) {
  ancestors.push_back(name);
  std::vector<ServablePtr> members;
  for (const EnsembleStep& step : steps) {
    if (std::ranges::count(ancestors, step.model) > 0) {
      fail(ErrorCode::kInvalidModel, "the ensembles form a cycle: {} -> {}", join(ancestors, " -> "), step.model);
    }
    if (needs_load_as_member(step.model)) load_source(source_of(step.model), "", ancestors);
    members.push_back(catalog_.find(step.model, step.version));
    load_members(step.model, members.back()->spec().steps, ancestors);
  }
  return members;
}

// Keeps the versions whose files have not changed. After a failure, `current` is the one at fault.
Versions Repository::load_versions(const Config& config, uint64_t salt, FileStamps& files, std::string& current) {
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
             loaded = {loader_.load(config, version, statistics, *own_files), fingerprint + salt, own_files};
           })) {
      files.add(*own_files);
      const bool may_evict = options_.load_on_demand && error->code() == ErrorCode::kResourceExhausted;
      if (!may_evict || !evict_one(source.name)) throw Error(*error);
    }
    files.add(*own_files);
    if (source.fingerprint(version) != fingerprint || !own_files->are_current()) {
      fail(ErrorCode::kUnavailable, "its files changed while they were being read");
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
  sequences_.end_unloaded(name);
  log(Level::kInfo, reason, {{"model", name}});
  stop_missing(name);
}

void Repository::stop_missing(const std::string& name) {
  const std::lock_guard lock(mutex_);
  missing_.erase(name);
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
    withdraw(name, "removed");
    const std::lock_guard records_lock(mutex_);
    record.last = {};
  }

  const uint64_t poll = ++polls_;
  bool loaded_any = false;
  std::vector<const ModelSource*> failed_ensembles;
  for (const auto& [name, source] : now) {
    if (is_cold(name)) continue;
    if (const LoadAttempt last = last_attempt(name); last.is_outdated(source) || last.is_worth_repeating(poll)) {
      loaded_any |= !attempt([&, &source = source] { load_source(source, "", {}); });
    }
    if (const LoadAttempt last = last_attempt(name); last.is_ensemble && last.has_failed()) {
      failed_ensembles.push_back(&source);
    }
  }
  // An ensemble may have been waiting for a member that has loaded now.
  while (std::exchange(loaded_any, false)) {
    loaded_any = 0 < std::erase_if(failed_ensembles, [&](const ModelSource* source) {
                   return !attempt([&] { load_source(*source, "", {}); });
                 });
  }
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

ModelLoads Repository::loads() const {
  ModelLoads loads;
  for (const std::vector<ServablePtr>& models : {catalog_.all(), catalog_.replaced()}) {
    for (const ServablePtr& model : models) {
      const Scheduler::Load own = model->load();
      ModelLoad& total = loads[{model->name(), model->version()}];
      total.queued += own.queued;
      total.running += own.running;
    }
  }
  sequences_.add_to(loads);
  return loads;
}

void Repository::submit(const InferencePtr& inference, const Done& done) {
  if (!inference->sequence) return dispatch(inference, done);
  std::vector<SequenceTable::Member> members;
  add_members(inference->model, inference->version, members);
  const auto run = [this, inference, done] { dispatch(inference, done); };
  if (auto refusal = attempt([&] { sequences_.begin(*inference, std::move(members), run); })) {
    route(inference, done, std::move(refusal));
  }
}

// Adds the model, and for an ensemble every model that it may reach.
void Repository::add_members(const std::string& name, const std::string& version,
                             std::vector<SequenceTable::Member>& members) const {
  const auto is_this = [&](const auto& member) { return member.name == name && member.version == version; };
  if (std::ranges::any_of(members, is_this)) return;
  ServablePtr model;
  attempt([&] { model = catalog_.find(name, version); });
  members.push_back({name, version, !model || model->spec().keeps_sequences});
  if (!model) return;
  for (const EnsembleStep& step : model->spec().steps) add_members(step.model, step.version, members);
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
  // A refusal still looks for its model, whose statistics count it.
  ServablePtr model;
  const std::optional<Error> failure = attempt([&] {
    error ? void(model = catalog_.find(inference->model, inference->version)) : find_model(*inference, model);
  });
  inference->error = error ? std::move(error) : failure;
  model ? model->infer(inference, done) : done();
}

// A step of a live sequence stays with the version that it started on, even one that has been replaced since.
void Repository::find_model(Inference& inference, ServablePtr& model) const {
  Transaction* const transaction = inference.transaction.get();
  if (transaction && !inference.sequence->start && (model = transaction->resume(inference))) return;
  model = catalog_.find(inference.model, inference.version);
  if (!inference.sequence || !model->spec().keeps_sequences) return;

  if (!inference.sequence->start) {
    reject(
        "sequence {} never started, has ended, or was idle for over {:g} s; its first request must specify the START "
        "flag (sequence_start)",
        to_string(inference.sequence->id), model->spec().sequence_idle.count());
  }
  if (!transaction) fail(ErrorCode::kUnavailable, "the model was replaced as the step arrived; send the step again");
  transaction->start(inference, model, inference.version.empty() || model == catalog_.find(inference.model, ""));
}

}  // namespace cameo::server
