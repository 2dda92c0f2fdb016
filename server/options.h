#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cameo/model.h"

namespace cameo::server {

using Seconds = std::chrono::duration<double>;

// Paths of PEM files. Without a certificate there is no TLS; with an authority, clients must show a certificate too.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string client_authority;
};

struct Endpoint {
  int port = 0;  // 0: any that is free
  bool enabled = true;
  std::string host = "127.0.0.1";
  int threads = 0;  // 0: one for every four of the engine's
  TlsFiles tls;
  bool shares_port = false;  // with other servers that say the same
};

// How gRPC's connections are kept alive, and for how long. The numbers are gRPC's own defaults, and Triton's.
struct GrpcConnections {
  int keepalive_ms = 7'200'000;
  std::optional<int> keepalive_timeout_ms;  // default: the limit for a client that stalls
  bool pings_without_calls = false;
  int max_pings_without_data = 2;
  std::optional<int> min_ping_interval_ms;  // with neither of these two, clients may ping as often as they like
  std::optional<int> max_ping_strikes;
  int max_age_ms = 0;  // 0: no limit
  int max_age_grace_ms = 0;
};

struct Limits {
  size_t http_body_bytes = size_t{64} << 20;  // as sent, and once decompressed
  size_t grpc_message_bytes = std::numeric_limits<int>::max();
  int json_depth = 100;
  size_t http_connections = 4096;
  Seconds client_timeout{60};  // for a client that stops sending its request or reading its reply
};

enum class ControlMode { kNone, kExplicit, kPoll };

// What a model gets unless its config says otherwise.
struct ModelDefaults {
  ModelOptions engine;
  size_t max_queue_size = 1024;
  Seconds sequence_idle{60};
};

struct RepositoryOptions {
  std::vector<std::string> paths;
  ControlMode mode = ControlMode::kNone;
  std::vector<std::string> startup_models;  // in explicit mode; "*" is all
  std::string config_name;                  // a model's configs/NAME.pbtxt, if it has one, replaces its config.pbtxt
  Seconds poll_interval{15};                // 0: never
  int load_threads = 4;
  int load_retries = 0;
  bool load_on_demand = false;
  bool allow_upload = false;
  ModelDefaults defaults;
};

struct LogOptions {
  bool json = false;
  bool verbose = false;
  bool info = true;
  bool warning = true;
  bool error = true;
  std::string file;  // empty: standard error
};

struct ServerOptions {
  std::string name = "cameo";  // in its metadata
  Endpoint http{.port = 8000};
  Endpoint grpc{.port = 8001};
  Endpoint metrics{.port = 8002, .threads = 1};
  GrpcConnections grpc_connections;
  Limits limits;
  RepositoryOptions repository;
  LogOptions log;
  int threads = 0;          // 0: every CPU that the process may use
  size_t memory_limit = 0;  // 0: the container's, else the machine's
  std::string key_file;
  bool allow_shared_memory = false;
  bool exit_on_error = true;
  bool strict_readiness = true;
  Seconds exit_timeout{30};
};

}  // namespace cameo::server
