#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cameo/model.h"

namespace cameo {

struct RemoteOptions {
  std::string address;  // HOST:PORT, with or without grpc://
  std::string model;
  std::string version;  // empty: the server chooses
  double timeout_seconds = 600;
};

// A model on any server that speaks the Open Inference Protocol over gRPC.
class RemoteModel {
 public:
  // Asks the server for the model's inputs.
  explicit RemoteModel(RemoteOptions options);
  ~RemoteModel();

  const std::vector<Port>& inputs() const { return inputs_; }

  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs);

 private:
  class Connection;

  RemoteOptions options_;
  std::unique_ptr<Connection> connection_;
  std::vector<Port> inputs_;
};

}  // namespace cameo
