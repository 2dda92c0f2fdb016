#include "server/scheduler/lane.h"

#include <algorithm>
#include <tuple>

#include "server/diagnostics/errors.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

// With work worth eight passes over the weights, the pass is a ninth of a batch. More would add only waiting.
constexpr double kPassesOfWork = 8;
constexpr Seconds kLeastBatchWork = 1ms;  // which shares the cost of a dispatch among tiny requests
constexpr size_t kMaxBatchJobs = 64;

// How long to wait for the sequences of a batch to come back. Left alone they settle into two alternating halves.
constexpr double kLingerShare = 0.5;
constexpr Seconds kMaxLinger = 20ms;
constexpr double kPassesWithoutLinger = 4;  // with this much work, halves that overlap their clients do better

// A job that borrows a thread may overrun its estimate by this much, and always has time to get going.
constexpr double kPatienceRatio = 3;
constexpr Seconds kTrial = 10ms;

}  // namespace

std::optional<Error> Lane::lack_of_room(const Inference& inference) const {
  const auto full = [](std::string_view limit, size_t size) {
    return Error(ErrorCode::kUnavailable, fmt::format("Exceeds maximum queue size: {} is {}", limit, size));
  };
  if (queue_.size() >= policy_.max_size) return full("--max-queue-size", policy_.max_size);
  const uint64_t level = policy_.level_for(inference.priority);
  const size_t most = policy_.at(level).max_size;
  if (most > 0 && std::ranges::count(queue_, level, &Job::level) >= most)
    return full("the config's max_queue_size", most);
  return std::nullopt;
}

Time Lane::push(Job& job, Time now) {
  const Inference& inference = *job.inference;
  if (const std::optional<Error> refusal = lack_of_room(inference)) throw Error(*refusal);
  job.level = policy_.level_for(inference.priority);
  const LevelPolicy& rules = policy_.at(job.level);
  if (rules.timeout > 0s) {
    const bool shortened = rules.request_may_shorten && inference.timeout > 0s;
    job.expires = after(now, shortened ? std::min(rules.timeout, inference.timeout) : rules.timeout);
  }
  if (inference.last_batch) {
    const bool awaited = awaited_ > 0 && std::exchange(*inference.last_batch, 0) == batches_finished_;
    if (awaited && --awaited_ == 0 && running_ == 0) gather_until_ = now;
  }
  const auto place = place_for(job);
  return queue_.insert(place, std::move(job))->expires;
}

Jobs::iterator Lane::place_for(const Job& job) {
  const auto is_ahead = [&](const Job& other) {
    return std::tie(other.level, other.late) <= std::tie(job.level, job.late);
  };
  return std::find_if(queue_.rbegin(), queue_.rend(), is_ahead).base();
}

std::optional<Error> Lane::reason_to_drop(const Job& job, Time now) const {
  const Inference& inference = *job.inference;
  if (now >= inference.deadline) return Error(ErrorCode::kDeadlineExceeded, "the deadline passed in the queue");
  if (inference.cancelled) return Error(ErrorCode::kCancelled, "the request was cancelled");
  if (now >= job.expires) return Error(ErrorCode::kUnavailable, "Request timeout expired in the queue");
  return std::nullopt;
}

Time Lane::sweep(Time now, Jobs& dropped) {
  Time next = kNever;
  Jobs delayed;
  for (auto cursor = queue_.begin(); cursor != queue_.end();) {
    const auto job = cursor++;
    if (now >= job->expires && policy_.at(job->level).delay_when_late) {
      job->late = true;
      job->expires = kNever;
      delayed.splice(delayed.end(), queue_, job);
      continue;
    }
    job->inference->error = reason_to_drop(*job, now);
    if (job->inference->error) {
      dropped.splice(dropped.end(), queue_, job);
    } else {
      next = std::min(next, job->expires);
    }
  }
  while (!delayed.empty()) queue_.splice(place_for(delayed.front()), delayed, delayed.begin());
  return next;
}

// Where the cost follows the data, a job that may be short is worth one short trial.
Seconds Lane::hoped_cost(const Job& job) const {
  const Seconds usual = cost_.of_batch(job.work);
  if (job.outstayed > 0s) return std::max(usual, 2 * job.outstayed);
  return std::min(usual, std::max(cost_.at_best(job.work), kTrial));
}

bool Lane::can_start(const Job& job, Seconds limit) const { return hoped_cost(job) <= limit; }

Time Lane::ready_at(Time now, Seconds limit) const {
  const Seconds enough = cost_.pass() * (awaited_ > 0 ? kPassesWithoutLinger : 1);
  int64_t work = 0;
  for (const Job& job : queue_) {
    if (!can_start(job, limit)) continue;
    work += job.work;
    if (now >= gather_until_ || cost_.of_work(work) >= enough) return now;
  }
  return work > 0 ? gather_until_ : kNever;
}

Batch Lane::take(Time now, Seconds limit) {
  const Seconds full = std::min(limit, cost_.pass() + std::max(cost_.pass() * kPassesOfWork, kLeastBatchWork));
  Batch batch;
  for (auto cursor = queue_.begin(); cursor != queue_.end() && batch.jobs.size() < kMaxBatchJobs;) {
    const auto job = cursor++;
    if (!can_start(*job, limit)) continue;
    if (!batch.jobs.empty() && !(cost_.is_known() && cost_.of_batch(batch.work + job->work) <= full)) continue;
    batch.work += job->work;
    batch.jobs.splice(batch.jobs.end(), queue_, job);
  }
  if (batch.jobs.empty()) return batch;

  batch.estimate = cost_.of_batch(batch.work);
  batch.patience =
      kPatienceRatio * std::max(batch.jobs.size() > 1 ? batch.estimate : hoped_cost(batch.jobs.front()), kTrial);
  used += batch.estimate;
  ++running_;
  // A batch that is mostly its pass over the weights will soon be over, and is worth waiting for.
  if (batch.estimate <= 3 * cost_.pass()) gather_until_ = after(now, 2 * batch.estimate);
  return batch;
}

void Lane::put_back(Batch& batch, Time now) {
  for (auto cursor = batch.jobs.end(); cursor != batch.jobs.begin();) {
    const auto job = std::prev(cursor);
    Inference& inference = *job->inference;
    if (!inference.error || inference.error->code() != ErrorCode::kDeadlineExceeded || now >= inference.deadline) {
      --cursor;
      continue;
    }
    job->outstayed = now - std::exchange(inference.started, {});
    inference.error.reset();
    inference.batch_rows = 0;
    batch.work -= job->work;
    const auto is_not_ahead = [&](const Job& other) { return other.level >= job->level; };
    queue_.splice(std::ranges::find_if(queue_, is_not_ahead), batch.jobs, job);
  }
}

void Lane::finish(Batch& batch, Time now, Seconds cost, Seconds duration) {
  --running_;
  used += cost - batch.estimate;
  const auto failed = [](const Job& job) { return job.inference->error.has_value(); };
  if (batch.work > 0 && std::ranges::none_of(batch.jobs, failed)) cost_.learn(batch.work, cost);

  ++batches_finished_;
  awaited_ = 0;
  for (const Job& job : batch.jobs) {
    const Inference& step = *job.inference;
    if (!step.last_batch || step.error || step.sequence->end) continue;
    *step.last_batch = batches_finished_;
    ++awaited_;
  }
  const bool has_company = batch.jobs.size() > 1 || !queue_.empty() || running_ > 0;
  gather_until_ = awaited_ > 0 && has_company ? after(now, std::min(duration * kLingerShare, kMaxLinger)) : now;
}

}  // namespace cameo::server
