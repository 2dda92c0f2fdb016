#pragma once

#include <string>
#include <vector>

#include "cameo/client.h"
#include "clients/cli/inputs/inputs.h"
#include "tasks/support/errors.h"
#include "tasks/support/files.h"

namespace cameo::cli {

// Calls one model on a server, and starts every error with the server's address.
class RemoteModel {
 public:
  explicit RemoteModel(const RemoteOptions& options)
      : options_(options), client_(options.address, client_options(options)) {}

  ModelInfo info() const {
    return within(options_.address, [&] { return client_.info(options_.model, options_.version); });
  }

  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs, const InputOptions& origin) const {
    return send({.inputs = inputs, .parameters = origin.text.parameters}, describe_run(options_.address, origin));
  }

  // Returns the best classes of one output, as SCORE:INDEX or SCORE:INDEX:LABEL.
  Tensor classify(const std::vector<NamedTensor>& inputs, const std::string& output, int64_t classes) const {
    return send({.inputs = inputs, .wanted = {output}, .classes = classes}, options_.address).at(0).tensor;
  }

 private:
  static ClientOptions client_options(const RemoteOptions& options) {
    const auto pem = [](const std::string& path) {
      return path.empty() ? "" : within(path, [&] { return read_file(path); });
    };
    return {options.api_key, std::chrono::duration<double>(options.timeout_seconds), pem(options.authority_file),
            pem(options.certificate_file), pem(options.key_file)};
  }

  std::vector<NamedTensor> send(RemoteRequest request, const std::string& place) const {
    request.model = options_.model;
    request.version = options_.version;
    return within(place, [&] { return client_.infer(request); });
  }

  const RemoteOptions options_;
  const Client client_;
};

}  // namespace cameo::cli
