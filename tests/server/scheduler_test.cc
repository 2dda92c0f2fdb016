#include "server/scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <future>

namespace cameo::server {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

constexpr int64_t kMillisecondOfWeights = 20'000'000;

Job job_named(const std::string& name, int64_t work = 1, uint64_t priority = 0) {
  Job job{std::make_shared<Inference>(), [] {}, work};
  job.inference->id = name;
  job.inference->priority = priority;
  return job;
}

Names names_of(const Jobs& jobs) {
  Names names;
  for (const Job& job : jobs) names.push_back(job.inference->id);
  return names;
}

// A lane whose clock moves only when it is told to. A pass takes 1 ms, and so does each unit of work.
class DrivenLane {
 public:
  explicit DrivenLane(const QueuePolicy& policy = {}) : lane({}, policy, kMillisecondOfWeights) {
    push(job_named("lesson"));
    run();
  }

  void push(Job job) { lane.push(job, now); }

  void push_step(uint64_t sequence) {
    Job job = job_named(std::to_string(sequence));
    job.inference->sequence = SequenceStep{sequence};
    job.inference->last_batch = &last_batches[sequence];
    push(std::move(job));
  }

  Batch take(Seconds limit = Lane::kAnyCost) {
    lane.sweep(now, dropped);
    return lane.take(now, limit);
  }

  Names run() {
    Batch batch = take();
    const Seconds cost = 1ms * (1 + batch.work);
    now = after(now, cost);
    lane.finish(batch, now, cost, cost);
    return names_of(batch.jobs);
  }

  Time ready_at() const { return lane.ready_at(now, Lane::kAnyCost); }

  Lane lane;
  Time now = Clock::now();
  Jobs dropped;
  std::map<uint64_t, uint64_t> last_batches;
};

TEST(Lane, ALoneClientNeverWaits) {
  DrivenLane driven;
  for (int step = 0; step < 3; ++step) {
    driven.push_step(1);
    EXPECT_EQ(driven.ready_at(), driven.now);
    driven.run();
  }
}

TEST(Lane, ShortJobsShareABatchAndABulkJobRunsAlone) {
  DrivenLane driven;
  driven.push(job_named("a"));
  driven.push(job_named("bulk", 1000));
  driven.push(job_named("b", 2));
  EXPECT_EQ(driven.run(), (Names{"a", "b"}));
  driven.push(job_named("c"));
  EXPECT_EQ(driven.run(), (Names{"bulk"}));
}

TEST(Lane, UrgentJobsGoFirstAndUnknownPrioritiesAreTheDefault) {
  DrivenLane driven({.levels = 3, .default_level = 2});
  for (const uint64_t priority : {3, 0, 9, 1}) driven.push(job_named(std::to_string(priority), 1, priority));
  EXPECT_EQ(driven.run(), (Names{"1", "0", "9", "3"}));
}

TEST(Lane, ALateJobIsRefusedOrDelayedAsItsLevelSays) {
  DrivenLane driven({.levels = 2,
                     .default_level = 1,
                     .usual = {.timeout = 5ms, .delay_when_late = true},
                     .special = {{2, {.timeout = 5ms}}}});
  driven.push(job_named("delayed"));
  driven.push(job_named("refused", 1, 2));
  driven.now += 6ms;
  driven.push(job_named("fresh"));
  EXPECT_EQ(driven.run(), (Names{"fresh", "delayed"}));
  ASSERT_EQ(names_of(driven.dropped), (Names{"refused"}));
  EXPECT_EQ(driven.dropped.front().inference->error->code(), ErrorCode::kUnavailable);
}

TEST(Lane, TheSequencesOfABatchAreAwaitedButNotForLong) {
  DrivenLane driven;
  for (const uint64_t sequence : {1, 2, 3}) driven.push_step(sequence);
  driven.run();
  driven.push_step(1);
  driven.push_step(2);
  EXPECT_GT(driven.ready_at(), driven.now);
  EXPECT_LE(driven.ready_at(), driven.now + 2ms);
  driven.push_step(3);
  EXPECT_EQ(driven.ready_at(), driven.now);
}

TEST(Lane, AJobThatOutstaysKeepsItsPlaceAndIsNotTriedAgainSoon) {
  DrivenLane driven;
  driven.push(job_named("long"));
  Batch visit = driven.take(5ms);
  driven.push(job_named("later"));

  Inference& stopped = *visit.jobs.front().inference;
  stopped.started = driven.now;
  stopped.error = Error(ErrorCode::kDeadlineExceeded, "");
  driven.now = after(driven.now, visit.patience);
  driven.lane.put_back(visit, driven.now);
  driven.lane.finish(visit, driven.now, visit.patience, visit.patience);
  EXPECT_TRUE(visit.jobs.empty());
  EXPECT_FALSE(stopped.error);

  driven.push(job_named("last", 3));
  EXPECT_EQ(names_of(driven.take(3ms).jobs), (Names{"later"}));
  EXPECT_EQ(driven.run(), (Names{"long", "last"}));
}

TEST(Scheduler, AModelWithALongQueueDoesNotKeepAnotherWaiting) {
  Engine engine(1);
  std::promise<void> all_are_queued;
  const std::shared_future<void> gate = all_are_queued.get_future();
  const Runner runner = [&](auto /*requests*/, const auto& /*pause*/) {
    gate.wait();
    std::this_thread::sleep_for(2ms);
  };
  const auto busy = std::make_shared<Lane>(runner, QueuePolicy(), 0);
  const auto quiet = std::make_shared<Lane>(runner, QueuePolicy(), 0);
  Names finished;
  {
    Scheduler scheduler(engine);
    const auto submit = [&](const std::shared_ptr<Lane>& lane, const std::string& name) {
      Job job = job_named(name);
      job.done = [&finished, name] { finished.push_back(name); };
      scheduler.submit(lane, std::move(job));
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
