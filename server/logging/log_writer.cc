#include "server/logging/log_writer.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

namespace cameo::server {
namespace {

// This holds some thousands of lines, which is enough for a reader that only pauses.
constexpr size_t kMaxQueuedBytes = 512 << 10;

bool is_regular_file(int file) {
  struct stat status {};
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

LogWriter::LogWriter(int file) : file_(file), is_regular_file_(is_regular_file(file)) {}

void LogWriter::write(std::string_view line) {
  if (is_regular_file_) return write_now(line);
  // The thread is never joined, because nothing can interrupt its write. It keeps this object alive instead.
  std::call_once(thread_started_,
                 [this] { std::thread([self = shared_from_this()] { self->write_queue(); }).detach(); });

  const std::lock_guard lock(mutex_);
  if (queued_bytes_ + line.size() > kMaxQueuedBytes) return void(++dropped_);
  queue_.emplace_back(line);
  queued_bytes_ += line.size();
  changed_.notify_all();
}

bool LogWriter::flush(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [this] { return queue_.empty(); });
}

void LogWriter::write_now(std::string_view line) {
  while (!line.empty()) {
    if (const ssize_t written = ::write(file_, line.data(), line.size()); written > 0) {
      line.remove_prefix(written);
    } else if (errno == EAGAIN) {
      // Another process that shares the pipe has made it non-blocking.
      pollfd wanted{file_, POLLOUT};
      poll(&wanted, 1, -1);
    } else if (errno != EINTR) {
      return void(++dropped_);
    }
  }
}

void LogWriter::write_queue() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !queue_.empty(); });
    const std::string& line = queue_.front();
    lock.unlock();
    write_now(line);
    lock.lock();
    queued_bytes_ -= line.size();
    queue_.pop_front();
    if (queue_.empty()) changed_.notify_all();
  }
}

}  // namespace cameo::server
