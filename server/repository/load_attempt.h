#pragma once

#include <cstdint>
#include <string>

#include "cameo/error.h"
#include "server/repository/layout.h"

namespace cameo::server {

// Records what one load of a model saw, whether or not it succeeded. It tells the poll when to load the model again.
class LoadAttempt {
 public:
  LoadAttempt() = default;

  // `json` is the config that a client sent, if any.
  LoadAttempt(const ModelSource& source, const std::string& json)
      : path_(json.empty() ? source.path : ""), fingerprint_(source.fingerprint()) {}

  void note_failure(const Error& error, const LoadAttempt& before, uint64_t poll);
  bool has_failed() const { return failures_ > 0; }

  // Returns whether the load read only this source, and nothing that a client sent.
  bool was_of(const ModelSource& source) const { return path_ == source.path; }

  bool is_outdated(const ModelSource& source) const {
    return fingerprint_ != source.fingerprint() || !files.are_current();
  }

  // Returns whether the load failed for a cause that may have passed, though no file has changed.
  bool is_worth_repeating(uint64_t poll) const;

  FileStamps files;
  bool is_ensemble = false;
  uint64_t publications = 0;  // This many loads of any model had succeeded when this one began.

 private:
  std::string path_;
  uint64_t fingerprint_ = 0;
  int failures_ = 0;  // This counts the failures in a row.
  std::optional<uint64_t> poll_to_repeat_;
  size_t memory_in_use_ = 0;  // This is set only if memory was short.
};

}  // namespace cameo::server
