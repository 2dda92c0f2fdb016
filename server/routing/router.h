#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "server/repository/repository.h"
#include "server/sequences/transaction.h"

namespace cameo::server {

// Takes each inference to the version of the model that should serve it. No call blocks.
class Router {
 public:
  // The repository is not used until the first call, so it may be constructed later.
  Router(Repository& repository, size_t max_queue_size)
      : repository_(repository), max_queue_size_(max_queue_size), sequences_(max_queue_size) {}

  // Sends a client's inference to its model. A step of a sequence first waits for its turn, and gets a transaction that
  // the caller must settle.
  void submit(const InferencePtr& inference, const Done& done);

  // Sends an inference that has its turn already, such as a part of an ensemble. Inferences that wait for a load on
  // demand keep their order.
  void dispatch(const InferencePtr& inference, const Done& done);

  void end_sequences_of(const std::string& unloaded_model) { sequences_.end_unloaded(unloaded_model); }

  // Returns the present work of every version that is served, or that was replaced and is still in use.
  ModelLoads loads() const;

 private:
  const Catalog& catalog() const { return repository_.catalog(); }
  void add_members(const std::string& name, const std::string& version,
                   std::vector<SequenceTable::Member>& members) const;
  void load_for_waiting(const std::string& name);
  void route(const InferencePtr& inference, const Done& done, const std::optional<Error>& error);
  void find_model(Inference& inference, ServablePtr& model) const;

  Repository& repository_;
  const size_t max_queue_size_;
  std::mutex mutex_;
  std::map<std::string, std::deque<std::pair<InferencePtr, Done>>> waiting_;  // These wait for their model to load.
  SequenceTable sequences_;
};

}  // namespace cameo::server
