#include "server/repository/running_loads.h"

#include <functional>

namespace cameo::server {

struct RunningLoads::Load {
  Load(const ModelSource& model, const std::stop_token& caller, const std::stop_token& everything)
      : path(model.path),
        fingerprint(model.fingerprint()),
        follows_caller(caller, [this] { source.request_stop(); }),
        follows_everything(everything, [this] { source.request_stop(); }) {}

  const std::string path;
  const uint64_t fingerprint;
  std::stop_source source;
  const std::stop_token token = source.get_token();
  const std::stop_callback<std::function<void()>> follows_caller;
  const std::stop_callback<std::function<void()>> follows_everything;
};

std::shared_ptr<const std::stop_token> RunningLoads::add(const ModelSource& source, const std::stop_token& caller) {
  loads_of(source.name);  // This forgets the earlier loads that have ended.
  const auto load = std::make_shared<Load>(source, caller, everything_.get_token());
  const std::lock_guard lock(mutex_);
  loads_.emplace(source.name, load);
  return {load, &load->token};
}

std::vector<std::shared_ptr<RunningLoads::Load>> RunningLoads::loads_of(const std::string& name) const {
  std::vector<std::shared_ptr<Load>> running;
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = loads_.equal_range(name); entry != end;) {
    std::shared_ptr<Load> load = entry->second.lock();
    entry = load ? std::next(entry) : loads_.erase(entry);
    if (load) running.push_back(std::move(load));
  }
  return running;
}

bool RunningLoads::contains(const std::string& name) const { return !loads_of(name).empty(); }

void RunningLoads::stop(const std::string& name) {
  for (const auto& load : loads_of(name)) load->source.request_stop();
}

void RunningLoads::stop_outdated(const ModelSource& source) {
  for (const auto& load : loads_of(source.name)) {
    if (load->path == source.path && load->fingerprint != source.fingerprint()) load->source.request_stop();
  }
}

}  // namespace cameo::server
