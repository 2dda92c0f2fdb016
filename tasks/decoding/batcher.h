#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>

#include "tasks/decoding/decoding.h"
#include "tasks/decoding/language_model.h"

namespace cameo::tasks {

// Takes the generations of one model through their steps together. A step is one batch, with the next token of each
// reply and a few chunks of prompts, and a generation may join or leave between any two. One thread at a time may use
// it.
//
// When a step runs out of memory, the youngest replies are set aside until older ones have finished. The oldest always
// goes on, so a generation ends with kResourceExhausted only if a reply does not fit alone. It may then be added again,
// and goes on where it stopped.
class Batcher {
 public:
  static constexpr size_t kMaxWidth = 64;

  struct Client {
    size_t tenant = 0;
    bool keeps_text = true;  // If this is false, the generation's completions get only the counts and the reasons.
    std::function<std::optional<Error>()> reason_to_stop;
    std::function<void(const Completion& part)> on_part;
    std::function<void(const std::optional<Error>& error)> on_end;  // The generation may be destroyed from here on.
  };

  // `make_room` frees some memory that is not spare, or returns false.
  explicit Batcher(LanguageModel& model, std::function<bool()> make_room = {})
      : model_(model), make_room_(std::move(make_room)) {}

  void add(DecodingJob& generation, Client client);
  bool is_idle() const { return members_.empty(); }

  // Chooses the runs of the next step, and returns their number of tokens. Calling it is optional.
  int64_t plan();

  // Returns the number of runs in the step. `pause` is as for Model::run.
  size_t step(const std::function<void()>& pause = {});

 private:
  struct Member {
    void ask_client();

    DecodingJob& generation;
    Client client;
    std::optional<Error> error;
  };

  struct Turn {
    Member* member;
    Decoding* sequence;
  };

  std::vector<Turn> unfinished();
  void run(std::deque<Request>& runs, const std::function<void()>& pause);
  void read(const Turn& turn, const Request& run);
  void relieve(const Error& shortage);
  void end_what_is_over();

  LanguageModel& model_;
  const std::function<bool()> make_room_;
  std::list<Member> members_;
  std::vector<Turn> turns_;
  size_t width_ = kMaxWidth;  // Only this many of the oldest sequences run, and only they hold KV caches.
};

}  // namespace cameo::tasks
