#include "server/models/task_model.h"

#include <algorithm>
#include <mutex>

#include "tasks/file_input.h"
#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

// This is enough for each thread to find a full batch, even while the one before it is still running.
constexpr size_t kRunsQueuedPerThread = 16;

size_t bytes_in(const std::vector<NamedTensor>& inputs) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : inputs) {
    bytes += tensor.byte_size();
    if (tensor.dtype() != DType::kString) continue;
    for (const std::string& text : tensor.values<std::string>()) bytes += text.size();
  }
  return bytes;
}

}  // namespace

void deliver(const Task& task, const std::vector<Tensor>& outputs, Inference& inference) {
  const std::vector<Port>& ports = task.info().outputs;
  for (RequestedOutput& output : inference.requested) {
    output.tensor = outputs[std::ranges::find(ports, output.name, &Port::name) - ports.begin()];
  }
}

void OpenJobs::add(const QueuePolicy& policy, const Inference& inference) {
  const size_t for_level = policy.at(policy.level_for(inference.priority)).max_size;
  const size_t most = for_level > 0 ? std::min(for_level, policy.max_size) : policy.max_size;
  if (++count_ <= most) return;
  remove();
  fail(ErrorCode::kUnavailable, "Exceeds maximum queue size: {} requests for its task are open", most);
}

// Takes one request through the task: it starts the job, queues its runs, and reads each as it ends.
class TaskModel::RunningJob : public std::enable_shared_from_this<RunningJob> {
 public:
  RunningJob(TaskModel& model, InferencePtr whole, Done done)
      : model_(model), task_(*model.spec().task_setup.task), whole_(std::move(whole)), done_(std::move(done)) {}

  void start() {
    whole_->error = attempt_for_client([&] {
      job_ = whole_->parameters ? task_.start(whole_->inputs, *whole_->parameters) : task_.start(whole_->inputs);
      whole_->rows = job_->rows;
    });
    whole_->queued = Clock::now();
    advance(nullptr, std::nullopt);
  }

 private:
  template <typename Action>
  std::optional<Error> attempt_for_client(const Action& action) const {
    const auto is_late = [&] { return Clock::now() >= whole_->deadline; };
    std::optional<Error> error = attempt_unless([&] { return whole_->cancelled || is_late(); }, action);
    if (error && error->code() == ErrorCode::kCancelled && is_late()) {
      return Error(ErrorCode::kDeadlineExceeded, "the deadline passed");
    }
    return error;
  }

  // Notes that `ended`, if any, is over, and queues as many further runs as there is room for.
  void advance(const Inference* ended, const std::optional<Error>& error) {
    std::vector<std::pair<size_t, InferencePtr>> runs;
    bool is_over = false;
    {
      const std::lock_guard lock(mutex_);
      if (ended) note_end(*ended, error);
      for (; !whole_->error && next_ < job_->runs.size() && queued_ < model_.most_runs_queued_; ++next_, ++queued_) {
        runs.emplace_back(next_, part_for(next_));
      }
      is_over = queued_ == 0;
    }
    if (is_over) return finish();
    for (const auto& [run, part] : runs) {
      model_.submit(part, part->inputs.front().tensor.size(),
                    [self = shared_from_this(), run = run, part = part] { self->read(run, *part); });
    }
  }

  InferencePtr part_for(size_t run) const {
    InferencePtr part = whole_->make_part();
    part->is_run_of_job = true;
    part->inputs = std::move(job_->runs[run]);
    part->wanted = task_.info().wanted;
    return part;
  }

  void read(size_t run, Inference& part) {
    model_.statistics()->record_batch(part);
    const std::vector<Tensor> outputs = std::move(part.outputs);
    advance(&part, part.error ? part.error : attempt_for_client([&] { job_->read(run, outputs); }));
  }

  void note_end(const Inference& part, const std::optional<Error>& error) {
    --queued_;
    if (whole_->started == Time()) whole_->started = part.started;
    if (!error || whole_->error) return;
    whole_->error = error;
    whole_->cancel();
  }

  void finish() {
    whole_->finished = Clock::now();
    if (!whole_->error) whole_->error = attempt_for_client([&] { deliver(task_, job_->finish(), *whole_); });
    job_.reset();
    model_.jobs_.remove();
    done_();
  }

  TaskModel& model_;  // `done_` keeps the model alive.
  const Task& task_;
  const InferencePtr whole_;
  const Done done_;
  std::unique_ptr<Job> job_;

  std::mutex mutex_;
  size_t next_ = 0;
  size_t queued_ = 0;
};

TaskModel::TaskModel(ModelSpec spec, std::shared_ptr<Statistics> statistics, std::shared_ptr<const Model> model,
                     Scheduler& scheduler, Convert convert, int threads)
    : OnnxModel(std::move(spec), std::move(statistics), std::move(model), scheduler),
      convert_(std::move(convert)),
      most_runs_queued_(kRunsQueuedPerThread * threads) {}

void TaskModel::execute(const InferencePtr& inference, Done done) {
  if (!inference->is_for_task) return OnnxModel::execute(inference, std::move(done));
  const auto job = std::make_shared<RunningJob>(*this, inference, std::move(done));
  jobs_.add(spec().queue, *inference);
  // A small file may decode to a vast one, so its size says nothing of the work.
  const bool has_files = tasks::takes_files(spec().task_setup.task->info());
  convert_(has_files ? SIZE_MAX : kTokenizingCost * bytes_in(inference->inputs), [job] { job->start(); });
}

}  // namespace cameo::server
