#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cameo/memory.h"
#include "cameo/model.h"
#include "cameo/parameters.h"
#include "server/options.h"
#include "tasks/decoding/completion.h"

namespace cameo::server {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
inline constexpr Time kNever = Time::max();

// Returns `start` plus `wait`, or kNever if the sum would come near overflowing.
Time after(Time start, Seconds wait);

// Says where a tensor lies in a registered region of shared memory.
struct SharedRange {
  std::string region;
  uint64_t offset = 0;
  uint64_t size = 0;

  static std::optional<SharedRange> from(const Parameters& parameters);
};

using Labels = std::shared_ptr<const std::vector<std::string>>;

struct RequestedOutput {
  std::string name;
  uint64_t classes = 0;  // If this is above 0, the answer is this many of the best scores, as text.
  std::optional<SharedRange> shared;
  std::optional<bool> binary;  // Over HTTP, this says whether the answer is sent as binary data.
  Tensor tensor;               // This is the answer.
  std::optional<std::vector<int64_t>> scattered_shape;  // The config's batch_output gives the answer this shape.
  Labels labels;                                        // These name the answer's classes, if it has any.

  static RequestedOutput from(std::string name, const Parameters& parameters);
};

// Throws for a shape that no tensor can have, blaming the request.
void check_shape(const std::vector<int64_t>& shape);

using SequenceId = std::variant<uint64_t, std::string>;
std::string to_string(const SequenceId& id);

struct SequenceStep {
  SequenceId id;
  bool start = false;
  bool end = false;
};

class Transaction;

// Holds one inference from either protocol. It is the engine's Request, with what the server knows about it besides.
class Inference : public Request {
 public:
  void read_parameters(Parameters given);

  // Any thread may cancel, at any time. The parts are cancelled too.
  void cancel();

  // Makes a request that does some of this one's work, such as a step of an ensemble, under the same deadline.
  std::shared_ptr<Inference> make_part();

  std::string model;
  std::string version;  // Empty means the highest. The version that serves the request is then stored here.
  std::string id;
  std::string traceparent;
  // An HTTP request with no JSON has this in place of `inputs`: the bytes of the model's only input.
  Tensor bare_input;
  std::vector<RequestedOutput> requested;  // Empty means all outputs. Those that are served are then stored here.
  bool binary_outputs = false;             // Over HTTP, outputs are sent as binary data unless they say otherwise.
  uint64_t priority = 0;                   // 1 is the most urgent, and 0 means the model's default.
  Seconds timeout{0};                      // This shortens the wait in the queue, if the model's policy allows that.
  bool is_part = false;                    // An ensemble made this inference for one of its steps.
  bool is_for_task = false;                // The inputs and outputs are those of the model's task, not of its graph.
  bool is_run_of_job = false;              // A task's job made this inference, and has its place in the queue.
  std::shared_ptr<const Parameters> parameters;  // This is null if there are none.
  size_t tenant = 0;                             // This numbers the request's API key. Tenants share no cached prompts.

  // A front end that can stream sets this. If the request asks for a stream, it gets each new part of the generated
  // text, and must not block. It is never called after `Done`.
  std::function<void(const tasks::Completion& part)> on_part;
  std::vector<tasks::Completion> completions;  // These hold what was generated, less any text that was streamed.

  std::optional<SequenceStep> sequence;
  // This holds the step's changes to sequence state. An ensemble's parts share it with the whole request.
  std::shared_ptr<Transaction> transaction;
  uint64_t* last_batch = nullptr;  // This points to the number of the sequence's last batch, which the scheduler reads.

  int64_t rows = 1;
  int64_t batch_rows = 0;  // The first request of a batch holds the rows of the whole batch here. The others hold 0.
  Time received = Clock::now();
  Time queued;
  Time started;
  Time finished;

  // A stopping server waits until every ticket is released, so a front end keeps the inference until its reply has been
  // sent.
  std::shared_ptr<void> ticket;
  MemoryReservation overhead;

 private:
  std::mutex parts_mutex_;
  std::vector<std::weak_ptr<Inference>> parts_;
};

using InferencePtr = std::shared_ptr<Inference>;

// This is called exactly once, on any thread and perhaps at once, when the inference holds its answers or its error.
using Done = std::function<void()>;

}  // namespace cameo::server
