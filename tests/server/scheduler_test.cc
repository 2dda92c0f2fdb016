#include "server/scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <future>

namespace cameo::server {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

constexpr int64_t kMillisecondOfWeights = 20'000'000;

QueuedRequest request_named(const std::string& name, int64_t work = 1, uint64_t priority = 0) {
  QueuedRequest request{std::make_shared<Inference>(), [] {}, work};
  request.inference->id = name;
  request.inference->priority = priority;
  return request;
}

Names names_of(const QueuedRequests& requests) {
  Names names;
  for (const QueuedRequest& request : requests) names.push_back(request.inference->id);
  return names;
}

// A queue whose clock moves only when it is told to. A pass takes 1 ms, and so does each unit of work.
class DrivenQueue {
 public:
  explicit DrivenQueue(const QueuePolicy& policy = {}) : queue({}, policy, kMillisecondOfWeights) {
    push(request_named("lesson"));
    run();
  }

  void push(QueuedRequest request) { queue.push(request, now); }

  void push_step(uint64_t sequence) {
    QueuedRequest request = request_named(std::to_string(sequence));
    request.inference->sequence = SequenceStep{sequence};
    request.inference->last_batch = &last_batches[sequence];
    push(std::move(request));
  }

  Batch take(Seconds limit = ModelQueue::kAnyCost) {
    queue.sweep(now, dropped);
    return queue.take(now, limit);
  }

  Names run() {
    Batch batch = take();
    const Seconds cost = 1ms * (1 + batch.work);
    now = after(now, cost);
    queue.finish(batch, now, cost, cost);
    return names_of(batch.requests);
  }

  Time ready_at() const { return queue.ready_at(now, ModelQueue::kAnyCost); }

  ModelQueue queue;
  Time now = Clock::now();
  QueuedRequests dropped;
  std::map<uint64_t, uint64_t> last_batches;
};

TEST(ModelQueue, ALoneClientNeverWaits) {
  DrivenQueue driven;
  for (int step = 0; step < 3; ++step) {
    driven.push_step(1);
    EXPECT_EQ(driven.ready_at(), driven.now);
    driven.run();
  }
}

TEST(ModelQueue, ShortRequestsShareABatchAndABulkRequestRunsAlone) {
  DrivenQueue driven;
  driven.push(request_named("a"));
  driven.push(request_named("bulk", 1000));
  driven.push(request_named("b", 2));
  EXPECT_EQ(driven.run(), (Names{"a", "b"}));
  driven.push(request_named("c"));
  EXPECT_EQ(driven.run(), (Names{"bulk"}));
}

TEST(ModelQueue, UrgentRequestsGoFirstAndUnknownPrioritiesAreTheDefault) {
  DrivenQueue driven({.levels = 3, .default_level = 2});
  for (const uint64_t priority : {3, 0, 9, 1}) driven.push(request_named(std::to_string(priority), 1, priority));
  EXPECT_EQ(driven.run(), (Names{"1", "0", "9", "3"}));
}

TEST(ModelQueue, ALateRequestIsRefusedOrDelayedAsItsLevelSays) {
  DrivenQueue driven({.levels = 2,
                      .default_level = 1,
                      .usual = {.timeout = 5ms, .delay_when_late = true},
                      .special = {{2, {.timeout = 5ms}}}});
  driven.push(request_named("delayed"));
  driven.push(request_named("refused", 1, 2));
  driven.now += 6ms;
  driven.push(request_named("fresh"));
  EXPECT_EQ(driven.run(), (Names{"fresh", "delayed"}));
  ASSERT_EQ(names_of(driven.dropped), (Names{"refused"}));
  EXPECT_EQ(driven.dropped.front().inference->error->code(), ErrorCode::kUnavailable);
}

TEST(ModelQueue, TheSequencesOfABatchAreAwaitedButNotForLong) {
  DrivenQueue driven;
  for (const uint64_t sequence : {1, 2, 3}) driven.push_step(sequence);
  driven.run();
  driven.push_step(1);
  driven.push_step(2);
  EXPECT_GT(driven.ready_at(), driven.now);
  EXPECT_LE(driven.ready_at(), driven.now + 2ms);
  driven.push_step(3);
  EXPECT_EQ(driven.ready_at(), driven.now);
}

TEST(ModelQueue, ARequestThatOutstaysKeepsItsPlaceAndIsNotTriedAgainSoon) {
  DrivenQueue driven;
  driven.push(request_named("long"));
  Batch visit = driven.take(5ms);
  driven.push(request_named("later"));

  Inference& stopped = *visit.requests.front().inference;
  stopped.preempted = true;
  stopped.error = Error(ErrorCode::kUnavailable, "");
  driven.now = after(driven.now, visit.patience);
  driven.queue.put_back(visit, visit.patience);
  driven.queue.finish(visit, driven.now, visit.patience, visit.patience);
  EXPECT_TRUE(visit.requests.empty());
  EXPECT_FALSE(stopped.error);

  driven.push(request_named("last", 3));
  EXPECT_EQ(names_of(driven.take(3ms).requests), (Names{"later"}));
  EXPECT_EQ(driven.run(), (Names{"long"}));
  EXPECT_EQ(driven.run(), (Names{"last"}));
}

TEST(Scheduler, AModelWithALongQueueDoesNotKeepAnotherWaiting) {
  Engine engine(1);
  std::promise<void> all_are_queued;
  const std::shared_future<void> gate = all_are_queued.get_future();
  const RunBatch runner = [&](auto /*requests*/, const auto& /*pause*/) {
    gate.wait();
    std::this_thread::sleep_for(2ms);
  };
  const auto busy = std::make_shared<ModelQueue>(runner, QueuePolicy(), 0);
  const auto quiet = std::make_shared<ModelQueue>(runner, QueuePolicy(), 0);
  Names finished;
  {
    Scheduler scheduler(engine);
    const auto submit = [&](const std::shared_ptr<ModelQueue>& queue, const std::string& name) {
      QueuedRequest request = request_named(name);
      request.done = [&finished, name] { finished.push_back(name); };
      scheduler.submit(queue, std::move(request));
    };
    for (int i = 0; i < 10; ++i) submit(busy, "busy");
    submit(quiet, "quiet");
    all_are_queued.set_value();
  }
  ASSERT_EQ(finished.size(), 11);
  EXPECT_LE(std::ranges::find(finished, "quiet") - finished.begin(), 1);
}

}  // namespace
}  // namespace cameo::server
