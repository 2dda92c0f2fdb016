#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/models/servable.h"

namespace cameo::server {

// Holds one live sequence on one version of a model, and keeps that version alive.
struct Sequence {
  explicit Sequence(ServablePtr its_model) : model(std::move(its_model)) {}

  // Each sequence counts this much in the ledger, so that even those with no state cannot pile up without limit.
  static constexpr size_t kOverheadBytes = 1024;

  const ServablePtr model;
  const MemoryReservation overhead{kOverheadBytes};
  SequenceState state;
  uint64_t last_batch = 0;
};

// Holds every live sequence of the server, and the steps that wait for their turn.
//
// A turn is the exclusive use of one sequence id on one model, whatever the version. On arrival, a step joins the
// queues of all the turns that it may need, and it runs when it is first in each. So steps run in the order of their
// arrival, through ensembles too, and no two can wait for each other.
class SequenceTable {
 public:
  // Names a model that a step may reach.
  struct Member {
    std::string name;
    std::string version;          // If this is empty, the highest version is meant.
    bool may_keep_state = false;  // The model keeps state, or it is not loaded yet and so might.
  };

  // Each model may have `max_waiting` steps that wait for their turn.
  explicit SequenceTable(size_t max_waiting);
  ~SequenceTable();

  // Gives a step its transaction, and calls `run` when it has its turns, perhaps at once. A step that can reach no
  // state gets no transaction. Throws if too many steps are waiting.
  void begin(Inference& step, std::vector<Member> members, std::function<void()> run);

  // Ends the sequences of this model's unloaded versions.
  void end_unloaded(const std::string& name);

  // Adds the counts of live sequences to `loads`. Waiting steps count as queued at their model's highest version.
  void add_to(ModelLoads& loads) const;

 private:
  friend class Transaction;

  struct LiveSequence {
    std::shared_ptr<Sequence> sequence;
    bool is_default = false;  // Steps that name no version go here. At most one sequence of a slot has this.
  };
  using LiveSequences = std::vector<LiveSequence>;

  struct Slot;
  using Key = std::pair<std::string, SequenceId>;
  using Slots = std::map<Key, Slot>;
  using Expiries = std::multimap<Time, const Key*>;

  // Holds what belongs to one sequence id on one model.
  struct Slot {
    LiveSequences sequences;        // Each version has at most one live sequence here.
    std::list<Transaction*> queue;  // The first transaction has the turn.
    Time idle_since;
    std::optional<Expiries::iterator> expiry;  // Only a slot with an empty queue has one.
  };

  // The caller of these must hold the lock. Freeing a sequence may free a model, so the caller frees `dropped` only
  // after it has released the lock.
  Slots::iterator occupy(const Key& key);
  LiveSequences replace(Slots::iterator slot, LiveSequences sequences);
  void pass_turn(Slots::iterator slot, Transaction& from, LiveSequences& dropped);
  void expire_or_keep(Slots::iterator slot, Time now, LiveSequences& dropped);

  void work();

  const size_t max_waiting_;
  mutable std::mutex mutex_;
  Slots slots_;
  Expiries expiries_;
  std::map<std::pair<std::string, int64_t>, size_t> live_counts_;
  std::map<std::string, size_t> waiting_counts_;

  // One thread expires sequences and starts the steps that had to wait.
  std::deque<std::function<void()>> ready_;
  std::condition_variable changed_;
  Time alarm_ = kNever;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cameo::server
