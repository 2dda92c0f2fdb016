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
#include "server/options.h"
#include "server/request/parameters.h"

namespace cameo::server {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
inline constexpr Time kNever = Time::max();

// kNever if the sum would come near overflowing.
Time after(Time start, Seconds wait);

// Where a tensor lies in a registered region of shared memory.
struct SharedRange {
  std::string region;
  uint64_t offset = 0;
  uint64_t size = 0;

  static std::optional<SharedRange> from(const Parameters& parameters);
};

using Labels = std::shared_ptr<const std::vector<std::string>>;

struct RequestedOutput {
  std::string name;
  uint64_t classes = 0;  // above 0: this many of the best scores, as text
  std::optional<SharedRange> shared;
  std::optional<bool> binary;                           // over HTTP
  Tensor tensor;                                        // the answer
  std::optional<std::vector<int64_t>> scattered_shape;  // The config's batch_output gives the answer this shape.
  Labels labels;                                        // The names of the answer's classes, if it has any.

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

// One inference, whichever protocol brought it: the engine's request, with what the server knows beside it.
class Inference : public Request {
 public:
  void read_parameters(const Parameters& parameters);

  // Any thread may cancel, at any time. The parts are cancelled with the whole.
  void cancel();
  void add_part(const std::shared_ptr<Inference>& part);

  std::string model;
  std::string version;  // empty: the highest. Becomes the one that served.
  std::string id;
  std::string traceparent;
  Tensor bare_input;  // in place of `inputs`: the bytes of the only one, whose type and shape the model knows
  std::vector<RequestedOutput> requested;  // empty: all. Becomes the list that was served.
  bool binary_outputs = false;             // over HTTP, unless an output says otherwise
  uint64_t priority = 0;                   // 1 is the most urgent, 0 the model's default
  Seconds timeout{0};                      // in the queue, where the model's policy lets a request say
  bool is_part = false;                    // An ensemble made it, for one of its steps.

  std::optional<SequenceStep> sequence;
  std::shared_ptr<Transaction> transaction;  // Holds the step's changes to state. The parts share it with the whole.
  uint64_t* last_batch = nullptr;            // The sequence keeps this number for the scheduler, between its steps.

  int64_t rows = 1;
  int64_t batch_rows = 0;  // of the whole batch, but only in its first member
  Time received = Clock::now();
  Time queued;
  Time started;
  Time finished;

  // A stopping server waits for its tickets, so a front end keeps the inference until its reply has been sent.
  std::shared_ptr<void> ticket;
  MemoryReservation overhead;

 private:
  std::mutex parts_mutex_;
  std::vector<std::weak_ptr<Inference>> parts_;
};

using InferencePtr = std::shared_ptr<Inference>;

// Called exactly once, on any thread and perhaps at once, when the inference holds its answers or its error.
using Done = std::function<void()>;

}  // namespace cameo::server
