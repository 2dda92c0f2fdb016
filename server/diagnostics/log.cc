#include "server/diagnostics/log.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "server/diagnostics/errors.h"
#include "server/text/text.h"

namespace cameo::server {
namespace {

LogOptions settings;
std::unique_ptr<spdlog::logger> logger;

std::string quoted(std::string_view text) {
  const std::string plain = printable(text);
  rapidjson::StringBuffer buffer;
  rapidjson::Writer(buffer).String(plain.data(), plain.size());
  return buffer.GetString();
}

spdlog::sink_ptr open_sink(const std::string& file) {
  if (file.empty()) return std::make_shared<spdlog::sinks::stderr_sink_mt>();
  try {
    return std::make_shared<spdlog::sinks::basic_file_sink_mt>(file);
  } catch (const spdlog::spdlog_ex& error) {
    reject("--log-file: {}", error.what());
  }
}

}  // namespace

void start_logging(const LogOptions& options) {
  settings = options;
  logger = std::make_unique<spdlog::logger>("cameo", open_sink(options.file));
  logger->set_level(spdlog::level::debug);
  logger->flush_on(spdlog::level::debug);
  logger->set_pattern(options.json ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l",%v})" : "%Y-%m-%dT%T.%eZ %-7l %v",
                      spdlog::pattern_time_type::utc);
}

bool logs(Level level) {
  const bool wanted[] = {settings.verbose, settings.info, settings.warning, settings.error};
  return logger && wanted[static_cast<int>(level)];
}

void log(Level level, std::string_view message, LogFields fields) {
  if (!logs(level)) return;
  std::string line = settings.json ? "\"message\":" + quoted(message) : printable(message);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    line += settings.json ? fmt::format(",\"{}\":{}", name, quoted(value)) : fmt::format(" {}={}", name, quoted(value));
  }
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                                   spdlog::level::err};
  logger->log(kLevels[static_cast<int>(level)], spdlog::string_view_t(line));
}

}  // namespace cameo::server
