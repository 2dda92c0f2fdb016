#pragma once

#include <cstdint>

namespace cameo {

// TileWork refers to something callable as f(tile, worker). Unlike std::function, it never allocates.
class TileWork {
 public:
  template <typename F>
  TileWork(const F& f)
      : object_(&f),
        call_([](const void* object, int64_t tile, int worker) { (*static_cast<const F*>(object))(tile, worker); }) {}

  void operator()(int64_t tile, int worker) const { call_(object_, tile, worker); }

 private:
  const void* object_;
  void (*call_)(const void*, int64_t, int);
};

// A Team is the threads of one run, as a kernel sees them.
class Team {
 public:
  virtual ~Team() = default;

  // Returns the most threads that may take part. Fewer may join in, so tiles must not wait for one another.
  virtual int size() const = 0;

  // Calls `work` for every tile, on threads numbered below size(). If `work` throws, or the run is stopped, the tiles
  // that have not begun are skipped and this throws. A thread tends to get the same range of tiles each time, and so
  // finds the last step's results in its own cache.
  virtual void parallel_for(int64_t tiles, TileWork work) = 0;
};

}  // namespace cameo
