#pragma once

#include <functional>

#include "server/models/servable.h"

namespace cameo::server {

// Sends an inference to the model that it names.
using Dispatch = std::function<void(const InferencePtr&, Done)>;

// An ensemble is a graph of other models. Each step starts as soon as its inputs exist, and looks up its model anew for
// every request, so that the members can be replaced one by one.
class Ensemble : public Servable {
 public:
  // Throws unless the steps lead from the inputs to the outputs.
  Ensemble(ModelSpec spec, std::shared_ptr<Statistics> statistics, Dispatch dispatch);

 private:
  class Run;
  void execute(const InferencePtr& inference, Done done) override;

  const Dispatch dispatch_;
  const std::vector<const EnsembleStep*> steps_;  // Each step comes after those that it reads from.
};

}  // namespace cameo::server
