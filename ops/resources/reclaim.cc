#include "cameo/reclaim.h"

#include <array>
#include <mutex>

#include "ops/resources/stop.h"

namespace cameo {
namespace {

using Offers = std::list<std::function<bool()>>;

struct Registry {
  // It is recursive because freeing a plan withdraws the offers of that plan.
  std::recursive_mutex mutex;
  std::array<Offers, 2> by_cost;

  Offers& offers(Reclaimable::Cost cost) { return by_cost[static_cast<size_t>(cost)]; }
};

// It is never destroyed, because a program may keep a model in a static variable.
Registry& registry() {
  const StopScope uncounted({});  // A counted allocation could start a reclaim, which would come back here.
  static auto& registry = *new Registry;
  return registry;
}

}  // namespace

Reclaimable::Reclaimable(Cost cost_to_remake, std::function<bool()> free_one) : cost_(cost_to_remake) {
  Offers mine;
  entry_ = mine.insert(mine.end(), std::move(free_one));
  const std::scoped_lock lock(registry().mutex);
  Offers& offers = registry().offers(cost_);
  offers.splice(offers.end(), mine);
}

Reclaimable::~Reclaimable() {
  const std::scoped_lock lock(registry().mutex);
  registry().offers(cost_).erase(entry_);
}

bool reclaim_one() {
  // Without a stop token, nothing that a destructor allocates can be refused or can start another reclaim.
  const StopScope no_stop({});
  const std::scoped_lock lock(registry().mutex);
  for (Offers& offers : registry().by_cost) {
    // Each owner that is asked moves to the back, so the next call begins with the others.
    for (size_t left = offers.size(); left > 0; --left) {
      offers.splice(offers.end(), offers, offers.begin());
      if (offers.back()()) return true;
    }
  }
  return false;
}

}  // namespace cameo
