#pragma once

namespace cameo::server {

// A port that is being served.
class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  virtual int port() const = 0;

  // For a protocol that announces readiness, rather than wait to be asked.
  virtual void show_ready(bool /*ready*/) {}

  // Closes every connection, cancels what they asked for, and waits until that has ended. Call it exactly once.
  virtual void stop() = 0;
};

}  // namespace cameo::server
