#pragma once

#include "server/sequences/sequence_table.h"

namespace cameo::server {

// Holds all the changes that one step makes to sequences, in every model that it reaches. The step keeps its turns
// until it commits or rolls back, so no other step sees a change that may yet be undone.
class Transaction {
 public:
  // SequenceTable::begin() makes these.
  Transaction(SequenceTable& table, const Inference& step, std::vector<SequenceTable::Member> members)
      : table_(table), step_(*step.sequence), model_(step.model), members_(std::move(members)) {}
  Transaction(const Transaction&) = delete;
  ~Transaction() { rollback(); }

  // Starts the sequence on `model`, in place of any that the step's id had there, and gives `part` its state.
  // `is_default` says that requests which name no version go to this model.
  void start(Inference& part, const ServablePtr& model, bool is_default);

  // Gives `part` the state of the live sequence that it names, and returns that sequence's model. Returns null if there
  // is no such sequence.
  ServablePtr resume(Inference& part);

  // Call this once every part has succeeded. It ends the sequences that the step ends.
  void prepare();

  // Only the first call to either of these has any effect.
  void commit() { settle(true); }
  void rollback() { settle(false); }

 private:
  friend class SequenceTable;
  using LiveSequences = SequenceTable::LiveSequences;

  struct Turn {
    SequenceTable::Slots::iterator slot;
    std::optional<LiveSequences> before;  // The slot held these before this step first changed it.
  };

  Turn* find_turn(const std::string& name);
  Turn& take_turn(const std::string& name);
  void change(Turn& turn, LiveSequences sequences);
  void join(Inference& part, const std::shared_ptr<Sequence>& sequence);
  void settle(bool keep);

  SequenceTable& table_;
  const SequenceStep step_;
  const std::string model_;  // This is the model that the client named.
  const std::vector<SequenceTable::Member> members_;
  std::atomic<bool> is_settled_ = false;

  // The table's lock guards these.
  std::vector<Turn> turns_;
  std::vector<std::shared_ptr<Sequence>> joined_;
  std::function<void()> run_;  // This is set only while the step waits for its turns.
};

}  // namespace cameo::server
