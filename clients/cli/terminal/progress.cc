#include "clients/cli/terminal/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>

namespace cameo::cli {

Progress::Progress(const std::string& activity) {
  if (!isatty(STDERR_FILENO)) return;
  ticker_ = std::jthread([activity](const std::stop_token& stop) {
    constexpr std::chrono::duration<double> kTick(0.5);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    int ticks = 0;
    while (!never.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
      std::fputs(fmt::format("\r{}: {:.1f} s", activity, ++ticks * kTick.count()).c_str(), stderr);
    }
    if (ticks > 0) std::fputs("\r\x1b[K", stderr);
  });
}

Model load_model(Engine& engine, const LoadOptions& options) {
  const Progress progress("Loading");
  return {engine, options.path, options.model};
}

}  // namespace cameo::cli
