#include "server/models/generative_model.h"

#include "server/memory/eviction.h"
#include "server/memory/memory_wait.h"
#include "tasks/decoding/batcher.h"
#include "tasks/support/errors.h"

namespace cameo::server {

// Takes one request through the batcher, and answers it.
class GenerativeModel::OpenGeneration : public std::enable_shared_from_this<OpenGeneration> {
 public:
  OpenGeneration(GenerativeModel& model, InferencePtr inference, Done done)
      : model_(model), task_(*model.spec().task_setup.task), inference_(std::move(inference)), done_(std::move(done)) {}

  // Even a short request can make a template or a schema take long, so this is always work for a helper.
  void start() {
    model_.convert_(SIZE_MAX, [self = shared_from_this()] { self->make_job(); });
  }

  void join(tasks::Batcher& batcher) {
    if (!has_sent_parts_) inference_->started = Clock::now();
    batcher.add(generation(), {.tenant = inference_->tenant,
                               .keeps_text = !is_streamed_,
                               .reason_to_stop = [this] { return reason_to_stop(); },
                               .on_part = [this](const tasks::Completion& part) { take(part); },
                               .on_end = [self = shared_from_this()](const auto& error) { self->end_or_wait(error); }});
  }

 private:
  void make_job() {
    Inference& inference = *inference_;
    const auto prepare = [&] {
      job_ = with_eviction(
          [&] { return task_.start(inference.inputs, inference.parameters ? *inference.parameters : Parameters()); });
    };
    if (const std::optional<Error> error = attempt_unless([&] { return reason_to_stop().has_value(); }, prepare)) {
      return end_or_wait(reason_to_stop().value_or(*error));
    }
    inference.rows = job_->rows;
    inference.queued = Clock::now();
    last_part_.resize(job_->rows);
    is_streamed_ = inference.on_part && generation().is_streamed;
    model_.arrive(shared_from_this());
  }

  tasks::DecodingJob& generation() const { return dynamic_cast<tasks::DecodingJob&>(*job_); }

  std::optional<Error> reason_to_stop() const {
    if (inference_->deadline != kNever && Clock::now() >= inference_->deadline) {
      return Error(ErrorCode::kDeadlineExceeded, "the deadline passed");
    }
    if (inference_->cancelled) return Error(ErrorCode::kCancelled, "the request was cancelled");
    if (model_.is_past_unload()) return Error(ErrorCode::kUnavailable, "it was unloaded while the request ran");
    return std::nullopt;
  }

  void take(const tasks::Completion& part) {
    const Time now = Clock::now(), last = std::exchange(last_part_[part.index], now);
    model_.statistics()->record_tokens(part.usage, now - (last == Time() ? inference_->received : last),
                                       last == Time());
    if (is_streamed_) inference_->on_part(part);
    has_sent_parts_ = true;
    memory_wait_ = {};
  }

  // The model's other replies do not count, because the batcher sets them aside before it lets this one fail.
  uint64_t other_work() const { return model_.scheduler_.submitted_elsewhere(model_.steps_); }

  void end_or_wait(const std::optional<Error>& error) {
    if (!error || error->code() != ErrorCode::kResourceExhausted || !memory_wait_.begin(Clock::now(), other_work()))
      return end(error);
    // Requests that wait must not keep each other waiting, so one that has nothing to lose frees all that it holds.
    if (!has_sent_parts_) job_.reset();
    wait();
  }

  void wait() {
    model_.scheduler_.call_after(MemoryWait::kPollInterval, [self = shared_from_this()] { self->go_on_if_due(); });
  }

  void go_on_if_due() {
    if (const std::optional<Error> reason = reason_to_stop()) return end(reason);
    if (!memory_wait_.is_over(Clock::now(), model_.scheduler_.is_idle(), other_work())) return wait();
    job_ ? model_.arrive(shared_from_this()) : start();
  }

  void end(const std::optional<Error>& error) {
    inference_->finished = Clock::now();
    inference_->error = error;
    if (!error) {
      inference_->error = attempt([&] { deliver(task_, job_->finish(), *inference_); });
      inference_->completions = std::move(generation().completions);
      // The text still counts until it has been sent.
      if (generation().memory.bytes() > inference_->overhead.bytes())
        inference_->overhead = std::move(generation().memory);
    }
    job_.reset();
    memory_wait_ = {};
    inference_->on_part = nullptr;
    model_.jobs_.remove();
    done_();
  }

  GenerativeModel& model_;  // `done_` keeps the model alive.
  const Task& task_;
  const InferencePtr inference_;
  const Done done_;
  std::unique_ptr<Job> job_;
  std::vector<Time> last_part_;
  bool is_streamed_ = false;
  bool has_sent_parts_ = false;
  MemoryWait memory_wait_;
};

GenerativeModel::GenerativeModel(ModelSpec spec, std::shared_ptr<Statistics> statistics,
                                 std::shared_ptr<const Model> model, Scheduler& scheduler, Convert convert,
                                 std::unique_ptr<tasks::LanguageModel> language_model)
    : OnnxModel(std::move(spec), std::move(statistics), std::move(model), scheduler),
      scheduler_(scheduler),
      convert_(std::move(convert)),
      language_model_(std::move(language_model)),
      batcher_(std::make_unique<tasks::Batcher>(*language_model_, evict_idle_model)),
      steps_(
          [this](std::span<Request* const> step, const auto& pause) {
            take_arrivals();
            static_cast<Inference*>(step[0])->batch_rows = batcher_->step(pause);
          },
          QueuePolicy(), language_model_->decoder.info().weight_bytes) {}

GenerativeModel::~GenerativeModel() = default;

Scheduler::Load GenerativeModel::load() {
  Scheduler::Load load = OnnxModel::load();
  load.running += scheduler_.load_of(steps_).running;
  return load;
}

void GenerativeModel::execute(const InferencePtr& inference, Done done) {
  if (!inference->is_for_task) return OnnxModel::execute(inference, std::move(done));
  const auto generation = std::make_shared<OpenGeneration>(*this, inference, std::move(done));
  jobs_.add(spec().queue, *inference);
  generation->start();
}

void GenerativeModel::arrive(std::shared_ptr<OpenGeneration> generation) {
  {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back(std::move(generation));
    if (std::exchange(is_stepping_, true)) return;
  }
  queue_step();
}

void GenerativeModel::take_arrivals() {
  const std::lock_guard lock(mutex_);
  for (const auto& generation : std::exchange(arrivals_, {})) generation->join(*batcher_);
}

// Queues the next step, which calls this again when it is over, until no generation is left.
void GenerativeModel::queue_step() {
  {
    const std::lock_guard lock(mutex_);
    is_stepping_ = !arrivals_.empty() || !batcher_->is_idle();
    if (!is_stepping_) return;
  }
  take_arrivals();
  const auto step = std::make_shared<Inference>();
  const Done done = [this, self = shared_from_this(), step] {
    statistics()->record_batch(*step);
    queue_step();
  };
  scheduler_.submit({shared_from_this(), &steps_}, {step, done, std::max<int64_t>(batcher_->plan(), 1)});
}

}  // namespace cameo::server
