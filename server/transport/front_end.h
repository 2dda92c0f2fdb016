#pragma once

#include <chrono>

namespace cameo::server {

// A front end serves one port, over HTTP or gRPC. To stop without losing a call, the server calls the last four
// functions in their order.
class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  virtual int port() const = 0;

  // Tells the clients to go elsewhere. Those that have not heard yet are still served until `grace_end`.
  virtual void start_draining(std::chrono::steady_clock::time_point grace_end) = 0;

  // Returns whether stopping now would lose no call, apart from the inferences that Admission knows of.
  virtual bool is_drained() = 0;

  // Takes no more connections. Those that came just before may make is_drained() false again.
  virtual void stop_listening() = 0;

  // Closes every connection, cancels what they asked for, and waits until that has ended. Call it exactly once.
  virtual void stop() = 0;
};

}  // namespace cameo::server
