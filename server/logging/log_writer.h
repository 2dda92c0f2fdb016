#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace cameo::server {

// Writes lines to a file descriptor without waiting for whoever reads them.
//
// A pipe, a socket or a terminal blocks its writer when nobody reads it, so a thread writes those from a queue, and a
// line that finds the queue full is dropped. A regular file has no reader to wait for, and is written at once.
class LogWriter : public std::enable_shared_from_this<LogWriter> {
 public:
  explicit LogWriter(int file);

  void write(std::string_view line);

  // Waits at most `patience` for the queue to be written, and returns whether it was.
  bool flush(std::chrono::milliseconds patience);

  // This includes the lines whose write failed, as on a full disk.
  uint64_t dropped_lines() const { return dropped_; }

 private:
  void write_now(std::string_view line);
  [[noreturn]] void write_queue();

  const int file_;
  const bool is_regular_file_;
  std::atomic<uint64_t> dropped_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> queue_;  // A line stays here until it has been written.
  size_t queued_bytes_ = 0;
  std::once_flag thread_started_;
};

}  // namespace cameo::server
