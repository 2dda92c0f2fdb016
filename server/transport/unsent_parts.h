#pragma once

#include <algorithm>
#include <list>

#include "tasks/decoding/completion.h"

namespace cameo::server {

// Holds generated text until its client can take it. The parts of one reply are joined as they wait, so a slow reader
// holds up nobody, and costs no more memory than a whole reply would.
class UnsentParts {
 public:
  bool empty() const { return parts_.empty(); }

  void add(const tasks::Completion& part) {
    const auto earlier = std::ranges::find(parts_, part.index, &tasks::Completion::index);
    earlier == parts_.end() ? parts_.push_back(part) : void(*earlier += part);
  }

  tasks::Completion take() {
    tasks::Completion oldest = std::move(parts_.front());
    parts_.pop_front();
    return oldest;
  }

 private:
  std::list<tasks::Completion> parts_;
};

}  // namespace cameo::server
