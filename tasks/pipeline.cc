#include "cameo/pipeline.h"

#include <deque>

#include "tasks/decoding/batcher.h"
#include "tasks/file_input.h"
#include "tasks/support/errors.h"

namespace cameo {
namespace {

void generate(tasks::LanguageModel& model, tasks::DecodingJob& generation, const Pipeline::OnText& on_text,
              const Pipeline::ShouldStop& should_stop) {
  std::optional<Error> error;
  tasks::Batcher batcher(model);
  const auto reason_to_stop = [&]() -> std::optional<Error> {
    if (should_stop && should_stop()) return Error(ErrorCode::kCancelled, "the work was cancelled");
    return std::nullopt;
  };
  batcher.add(generation, {.reason_to_stop = reason_to_stop,
                           .on_part =
                               [&](const tasks::Completion& part) {
                                 if (on_text) on_text(part.index, part.text);
                               },
                           .on_end = [&](const std::optional<Error>& failure) { error = failure; }});
  while (!batcher.is_idle()) batcher.step();
  if (error) throw Error(*error);
}

}  // namespace

Pipeline::Pipeline(Engine& engine, const ModelLocation& location, const ModelOptions& options,
                   const TaskSettings& settings)
    : model_(engine, location.graph, options),
      setup_(read_task(location, model_.info(), options.before_reading, settings)) {
  if (!setup_.task) reject("{} takes only tensors: {}", location.graph, setup_.why_no_task);
  language_model_ = tasks::LanguageModel::load(engine, model_, task(), options);
}

std::vector<NamedTensor> Pipeline::run(const std::vector<NamedTensor>& inputs, const Parameters& parameters,
                                       const OnText& on_text, const ShouldStop& should_stop) const {
  std::unique_ptr<Job> job;
  const auto start = [&] { job = task().start(inputs, parameters); };
  if (!should_stop) {
    start();
  } else if (const std::optional<Error> error = attempt_unless(should_stop, start)) {
    throw Error(*error);
  }
  language_model_ ? generate(*language_model_, dynamic_cast<tasks::DecodingJob&>(*job), on_text, should_stop)
                  : run_job(*job, should_stop);
  std::vector<NamedTensor> outputs;
  for (Tensor& tensor : job->finish()) {
    outputs.push_back({task().info().outputs[outputs.size()].name, std::move(tensor)});
  }
  return outputs;
}

void Pipeline::run_job(Job& job, const ShouldStop& should_stop) const {
  // This many tokens repay a pass over the weights, and their activations still fit in the cache.
  constexpr int64_t kBatchTokens = 512;
  // Photos go four at a time at the usual 224 x 224 pixels, and larger ones alone.
  constexpr int64_t kBatchLevels = 4 * 3 * 224 * 224;
  const int64_t most = tasks::file_input_of(task().info()) == tasks::kImage ? kBatchLevels : kBatchTokens;
  for (size_t first = 0, next = 0; first < job.runs.size(); first = next) {
    std::deque<Request> requests;
    std::vector<Request*> batch;
    for (int64_t elements = 0; elements < most && next < job.runs.size(); ++next) {
      Request& request = requests.emplace_back();
      request.inputs = std::move(job.runs[next]);
      request.wanted = task().info().wanted;
      elements += request.inputs.front().tensor.size();
      batch.push_back(&request);
    }
    model_.run(batch, [&] {
      if (!should_stop || !should_stop()) return;
      for (Request& request : requests) request.cancelled = true;
    });
    for (size_t i = 0; i < requests.size(); ++i) {
      if (requests[i].error) throw Error(*requests[i].error);
      job.read(first + i, requests[i].outputs);
    }
  }
}

}  // namespace cameo
