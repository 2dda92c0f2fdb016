#pragma once

#include <string>
#include <vector>

#include "cameo/memory.h"
#include "cameo/task.h"
#include "tasks/decoding/completion.h"

// These classes are all that a Batcher, a Pipeline and the server know of a task that decodes a token at a time, such
// as generation or transcription.
namespace cameo::tasks {

class LanguageModel;

// A Decoding is the chain of runs that makes one reply. Each run depends on the one before.
class Decoding {
 public:
  // A long prompt goes in chunks of this many tokens, so that other replies get a step in between.
  static constexpr int64_t kChunk = 128;

  virtual ~Decoding() = default;

  virtual bool is_finished() const = 0;
  virtual bool has_made_tokens() const = 0;
  virtual bool is_first_for_its_prompt() const { return true; }

  // Takes what the prefix cache has for it, unless it has begun. Call this before each of the next three.
  virtual void resume(LanguageModel& model, size_t tenant) = 0;
  virtual const Model& next_graph() const = 0;
  virtual int64_t next_run_size() const = 0;
  virtual void prepare(Request& run, bool may_guess) = 0;

  // Takes the outputs of a run that succeeded. A part with no tokens is ignored. If this runs out of memory, it
  // must throw before it has changed the reply.
  virtual Completion read(const Request& run) = 0;

  // Lets go of its KV cache. If it is resumed, it computes whatever has been dropped since.
  virtual void set_aside() = 0;

  // Starts again in a way that needs less memory. Returns false if there is no such way.
  virtual bool start_afresh() { return false; }
};

// A DecodingJob lists no runs. A Batcher takes its decodings through their steps instead.
class DecodingJob : public Job {
 public:
  void read(size_t /*run*/, std::span<const Tensor> /*outputs*/) override {}

  std::vector<Decoding*> decodings;
  std::vector<Completion> completions;  // These hold the parts so far of each decoding's reply.
  MemoryReservation memory;             // This is for the replies' text.
  bool is_streamed = false;
};

// The jobs of a DecodingTask are DecodingJobs.
class DecodingTask : public Task {
 public:
  // Says what LanguageModel loads beside the decoder. An empty path stands for no graph.
  struct Graphs {
    std::string encoder;
    std::string decoder_with_past;
    bool takes_chunks = false;
  };

  virtual Graphs graphs() const = 0;
};

}  // namespace cameo::tasks
