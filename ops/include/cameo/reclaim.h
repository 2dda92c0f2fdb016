#pragma once

#include <functional>
#include <list>

// Memory that is kept only for speed is given back before anything is refused for passing the memory limit.
namespace cameo {

// Offers its owner's spare memory to any allocation that runs short, for as long as it lives. Declare it after the
// members that `free_one` uses, so that it is destroyed before them.
class Reclaimable {
 public:
  // Memory that is cheap to make again is given back first.
  enum class Cost { kCheap, kExpensive };

  // `free_one` frees one piece, or returns false if it has none. Any thread may call it from inside any allocation, so
  // no code may allocate while it holds a lock that `free_one` takes.
  Reclaimable(Cost cost_to_remake, std::function<bool()> free_one);
  Reclaimable(const Reclaimable&) = delete;
  ~Reclaimable();

 private:
  Cost cost_;
  std::list<std::function<bool()>>::iterator entry_;
};

// Frees one piece of spare memory, such as an idle arena or a cached plan. Returns false if there is none.
bool reclaim_one();

}  // namespace cameo
