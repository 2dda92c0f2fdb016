#include "engine/executors/plugins/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "ops/fail.h"
#include "ops/resources/foreign_code.h"

namespace cameo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAnyGpu = "gpu";

bool is_complete(const cameo_executor& e) {
  return e.name && e.open && e.bid && e.compile && e.destroy && e.run && e.allocate && e.release && e.upload &&
         e.download;
}

bool is_complete(const cameo_operator& op) { return op.domain && op.name && op.infer && op.run; }

const cameo_plugin& open_library(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) fail(ErrorCode::kNotFound, "there is no such file");
  // Without a slash, the loader would search the system's folders instead.
  void* library = dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(ErrorCode::kUnsupported, "it does not load: {}", dlerror());
  const auto entry = reinterpret_cast<decltype(&cameo_plugin_entry)>(dlsym(library, "cameo_plugin_entry"));
  if (!entry) fail(ErrorCode::kUnsupported, "it is a library, but it does not define cameo_plugin_entry");
  const cameo_plugin* plugin = entry();
  if (!plugin) fail(ErrorCode::kUnsupported, "its cameo_plugin_entry returned null");
  if (plugin->version < 1 || plugin->version > CAMEO_PLUGIN_VERSION) {
    fail(ErrorCode::kUnsupported,
         "it is built for version {} of the plug-in interface, and the newest that this cameo knows is {}; rebuild it "
         "against this cameo's plugin.h, or upgrade cameo",
         plugin->version, CAMEO_PLUGIN_VERSION);
  }
  return *plugin;
}

// The folder is found relative to the program, so that an installation can be moved.
fs::path default_folder() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / "lib/cameo/plugins";
}

class PluginRegistry {
 public:
  // It is never destroyed, since models may outlive any static object, and drivers may fail if they are closed at exit.
  static PluginRegistry& get() {
    static auto& registry = *new PluginRegistry;
    return registry;
  }

  void load(const fs::path& path) {
    const std::scoped_lock lock(mutex_);
    try {
      const ForeignCode plugin;
      add(open_library(path));
    } catch (const Error& error) {
      throw error.within("plug-in " + path.string());
    }
  }

  void set_folder(const fs::path& folder) {
    const std::scoped_lock lock(mutex_);
    folder_ = fs::absolute(folder);
  }

  const Device& device(const std::string& name, int number) {
    const std::scoped_lock lock(mutex_);
    if (name == kAnyGpu) return first_gpu(number);
    if (!executors_.contains(name)) load_installed(name);
    if (!executors_.contains(name) && !failures_.contains(name)) load_installed();
    if (!executors_.contains(name)) no_such_device(name);
    return devices_.try_emplace({name, number}, *executors_[name], number).first->second;
  }

  const cameo_operator* find(const std::pair<std::string, std::string>& name) {
    const std::scoped_lock lock(mutex_);
    if (!operators_.contains(name)) load_installed();
    return operators_.contains(name) ? operators_[name] : nullptr;
  }

  std::vector<DeviceUsage> usage() {
    const std::scoped_lock lock(mutex_);
    std::vector<DeviceUsage> all;
    all.reserve(devices_.size());
    for (const auto& [name, device] : devices_) all.push_back(device.usage());
    return all;
  }

 private:
  void add(const cameo_plugin& plugin) {
    if (plugins_.contains(&plugin)) return;
    auto executors = executors_;
    auto operators = operators_;
    for (const cameo_executor& executor : std::span(plugin.executors, plugin.executor_count)) {
      expect(is_complete(executor), "one of its executors lacks a name or a function");
      const std::string name = executor.name;
      expect(!name.empty() && name.find_first_of(",:") == std::string::npos,
             "an executor cannot be named '{}': the name is empty, or has a comma or a colon", name);
      expect(name != "cpu" && name != "reference" && name != kAnyGpu && executors.emplace(name, &executor).second,
             "there is an executor '{}' already", name);
    }
    for (const cameo_operator& op : std::span(plugin.operators, plugin.operator_count)) {
      expect(is_complete(op), "one of its operators lacks a name or a function");
      expect(op.domain != std::string_view("cameo"), "the domain 'cameo' is reserved");
      expect(operators.emplace(std::pair(op.domain, op.name), &op).second, "there is an operator {} in '{}' already",
             op.name, op.domain);
    }
    executors_ = std::move(executors);
    operators_ = std::move(operators);
    plugins_.insert(&plugin);
  }

  // Loads NAME.so from the plug-in folder, or all plug-ins there if no name is given. A failure is recorded, and is
  // reported only to those who ask for a device.
  void load_installed(const std::string& name = "") {
    std::set<fs::path> files;
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(folder_, ignored)) {
      if (file.extension() == ".so" && (name.empty() || file.stem() == name)) files.insert(file);
    }
    for (const fs::path& file : files) {
      try {
        if (!failures_.contains(file.stem())) load(file);
      } catch (const Error& error) {
        failures_[file.stem()] = error.what();
      }
    }
  }

  const Device& first_gpu(int number) {
    load_installed();
    std::string reasons;
    for (const auto& [stem, failure] : failures_) reasons += "; " + failure;
    for (const auto& [name, executor] : executors_) {
      try {
        const Device& found = device(name, number);
        if (found.is_gpu()) return found;
        reasons += fmt::format("; device '{}' is not a GPU", found.name());
      } catch (const Error& error) {
        reasons += fmt::format("; {}", error.what());
      }
    }
    fail(ErrorCode::kUnsupported, "there is no GPU{}", reasons.empty() ? "; no plug-in for one is installed" : reasons);
  }

  [[noreturn]] void no_such_device(const std::string& name) {
    if (failures_.contains(name)) {
      fail(ErrorCode::kUnsupported, "device '{}' is not available; is its driver installed? {}", name, failures_[name]);
    }
    std::string names;
    for (const auto& [known, executor] : executors_) names += ", " + known;
    fail(ErrorCode::kUnsupported,
         "there is no device '{}'; choose one of: cpu, reference{}; or load its plug-in with --plugin", name, names);
  }

  std::recursive_mutex mutex_;
  fs::path folder_ = default_folder();
  std::set<const cameo_plugin*> plugins_;
  std::map<std::string, std::string> failures_;  // These are the errors of installed plug-ins, by the stem of the file.
  std::map<std::string, const cameo_executor*> executors_;
  std::map<std::pair<std::string, std::string>, const cameo_operator*> operators_;
  std::map<std::pair<std::string, int>, Device> devices_;
};

}  // namespace

void load_plugin(const std::string& path) { PluginRegistry::get().load(path); }

void set_plugin_folder(const std::string& path) { PluginRegistry::get().set_folder(path); }

std::vector<DeviceUsage> device_usage() { return PluginRegistry::get().usage(); }

const Device& open_device(const std::string& name) {
  const size_t colon = name.find(':');
  int number = 0;
  if (colon != std::string::npos) {
    const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), number);
    if (error != std::errc() || end != name.data() + name.size() || number < 0) {
      fail(ErrorCode::kInvalidInput, "'{}' is no device; give a name, or a name and a number as in gpu:1", name);
    }
  }
  return PluginRegistry::get().device(name.substr(0, colon), number);
}

const cameo_operator* find_custom_operator(std::string_view domain, std::string_view name) {
  return PluginRegistry::get().find({std::string(domain), std::string(name)});
}

}  // namespace cameo
