#include "engine/runtime/threads/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "engine/runtime/threads/tbb_threads.h"
#include "ops/resources/allocate.h"
#include "ops/resources/foreign_code.h"
#include "ops/resources/stop.h"

namespace cameo {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// A helper thread waits this long for tiles. Waking a thread takes about 30 us, so within a run it pays to wait through
// most serial steps. Between runs, the wait only bridges calls that come back to back.
constexpr auto kPatienceInRun = 1ms;
constexpr auto kPatienceBetweenRuns = 50us;

thread_local bool this_thread_is_busy = false;

// Holds the tiles of one step, cut into a range for each thread. A thread that has done its own range takes tiles from
// the others.
class TileSet {
 public:
  TileSet(int64_t tiles, int threads, TileWork work)
      : threads_(threads), count_(std::min(threads, kMaxRanges)), work_(work), stop_(this_thread_checkpoints.stop) {
    for (int i = 0; i < count_; ++i) ranges_[i] = {tiles * i / count_, tiles * (i + 1) / count_};
  }

  // Returns a worker number for a helper, or 0 if none is left. The owner is worker 0.
  int join() {
    const int worker = ++joined_;
    return worker < threads_ ? worker : 0;
  }

  // Calls `carry_on` first and after each tile. Returns false if that ended the work before the tiles ran out.
  template <typename CarryOn>
  bool work(int worker, CarryOn carry_on) {
    const StopScope scope(stop_);
    bool is_willing = true;
    attempt([&] {
      is_willing = carry_on();
      for (int i = 0; i < count_; ++i) {
        TileRange& range = ranges_[(worker + i) % count_];
        for (int64_t tile;
             is_willing && (tile = std::atomic_ref(range.next).fetch_add(1, std::memory_order_relaxed)) < range.end;) {
          work_(tile, worker);
          is_willing = carry_on();
        }
      }
    });
    return is_willing;
  }

  // If `action` throws, no further tile begins, and the first such error is kept for the owner.
  template <typename Action>
  void attempt(Action action) {
    try {
      action();
    } catch (...) {
      if (has_failed_.exchange(true)) return;
      error_ = std::current_exception();
      for (int i = 0; i < count_; ++i) std::atomic_ref(ranges_[i].next).store(ranges_[i].end);
    }
  }

  // Only the owner may call this, once all helpers have left.
  void rethrow_any_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int kMaxRanges = 64;

  struct alignas(kAlignment) TileRange {
    int64_t next;
    int64_t end;
  };

  int threads_;
  int count_;
  TileWork work_;
  StopToken stop_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
  std::atomic<int> joined_ = 0;
  TileRange ranges_[kMaxRanges];
};

// An owner posts its TileSet on a board for helpers to find. The set lives on the owner's stack, so the owner waits
// until the last visitor has gone.
struct alignas(kAlignment) Board {
  std::atomic<TileSet*> tile_set = nullptr;
  std::atomic<int> visitors = 0;
  std::atomic<bool> taken = false;
};

void relax(int spins) {
  // The thread that we wait for may have lost its core.
  constexpr int kSpinsPerYield = 1024;
  if (spins % kSpinsPerYield == kSpinsPerYield - 1) std::this_thread::yield();
  hwy::Pause();
}

}  // namespace

class ThreadPool::State {
 public:
  State(int count, bool has_forked) : threads(count), boards_(2 * count) {
    if (!has_forked) tbb_.emplace(count);
  }

  ~State() {
    while (busy > 0 || (!tbb_ && helpers_ > 0)) std::this_thread::sleep_for(50us);
  }

  void submit(std::function<void()> task) {
    ++busy;
    start([this, task = std::move(task)]() mutable {
      this_thread_is_busy = true;
      std::exchange(task, nullptr)();  // The task is destroyed here, while the thread still counts as busy.
      this_thread_is_busy = false;
      --busy;
    });
  }

  // Posts the tiles on a free board, and starts helpers. Returns null if no thread could help.
  Board* post(TileSet& tile_set, int wanted_helpers) {
    if (busy >= threads) return nullptr;
    const auto board = std::find_if(boards_.begin(), boards_.end(), [](Board& b) { return !b.taken.exchange(true); });
    if (board == boards_.end()) return nullptr;
    board->tile_set = &tile_set;
    const ForeignCode tbb;
    for (int count = helpers_; count < wanted_helpers && count + busy < threads;) {
      if (!helpers_.compare_exchange_weak(count, count + 1)) continue;
      try {
        start([this] { help(); });
      } catch (const std::system_error&) {
        --helpers_;  // The system has no thread to give, and the owner can do all the tiles.
        break;
      }
    }
    return &*board;
  }

  static void retire(Board& board, TileSet& tile_set) {
    board.tile_set = nullptr;
    for (int spins = 0; board.visitors > 0; ++spins) {
      relax(spins);
      tile_set.attempt([] { checkpoint(50); });
    }
    board.taken = false;
  }

  const int threads;
  std::atomic<int> busy = 0;  // This counts the runs, and the tasks that wait for a thread.

 private:
  // After a fork, oneTBB counts on threads that are gone and may hold their locks, so each task gets a new thread.
  void start(std::function<void()> task) {
    tbb_ ? tbb_->enqueue(std::move(task)) : std::thread(std::move(task)).detach();
  }

  bool is_crowded() const { return helpers_ + busy > threads; }

  void help() {
    Clock::time_point last_work = Clock::now();
    for (int spins = 0; !is_crowded(); ++spins) {
      for (Board& board : boards_) {
        if (board.tile_set.load(std::memory_order_relaxed) && visit(board)) last_work = Clock::now();
      }
      if (Clock::now() - last_work > (busy > 0 ? kPatienceInRun : kPatienceBetweenRuns)) break;
      relax(spins);
    }
    --helpers_;
  }

  bool visit(Board& board) {
    ++board.visitors;
    TileSet* tile_set = board.tile_set;
    const int worker = tile_set ? tile_set->join() : 0;
    // A set that is full or finished is taken off the board, so that no new visitor keeps its owner waiting.
    if (tile_set && (worker == 0 || tile_set->work(worker, [this] { return !is_crowded(); }))) board.tile_set = nullptr;
    --board.visitors;
    return worker != 0;
  }

  std::atomic<int> helpers_ = 0;
  std::vector<Board> boards_;
  std::optional<TbbThreads>
      tbb_;  // This is declared last, so that its tasks end before the other members are destroyed.
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>(threads, /*has_forked=*/false)) {}

ThreadPool::~ThreadPool() = default;

int ThreadPool::threads() const { return state_->threads; }

void ThreadPool::submit(std::function<void()> task) { state_->submit(std::move(task)); }

void ThreadPool::resume_after_fork() {
  const State* const inherited = state_.release();  // Its destructor would wait for the parent's threads.
  state_ = std::make_unique<State>(inherited->threads, /*has_forked=*/true);
}

PoolTeam::PoolTeam(ThreadPool& pool, int size)
    : pool_(*pool.state_), size_(size), counted_here_(!std::exchange(this_thread_is_busy, true)) {
  if (counted_here_) ++pool_.busy;
}

PoolTeam::~PoolTeam() {
  if (!counted_here_) return;
  this_thread_is_busy = false;
  --pool_.busy;
}

void PoolTeam::parallel_for(int64_t tiles, TileWork work) {
  if (tiles == 1) return work(0, 0);
  const int threads = static_cast<int>(std::clamp<int64_t>(tiles, 1, size_));
  TileSet tile_set(tiles, threads, work);
  Board* board = nullptr;
  const auto between_tiles = [&] {
    if (!board && threads > 1) board = pool_.post(tile_set, threads - 1);  // A core may have become free.
    check_now();
    return true;
  };
  tile_set.work(0, between_tiles);
  if (board) ThreadPool::State::retire(*board, tile_set);
  tile_set.rethrow_any_error();
}

}  // namespace cameo
