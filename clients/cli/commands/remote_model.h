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
    const RemoteRequest request{
        .model = options_.model, .inputs = inputs, .version = options_.version, .parameters = origin.text.parameters};
    return within(describe_run(options_.address, origin), [&] { return client_.infer(request); });
  }

 private:
  static ClientOptions client_options(const RemoteOptions& options) {
    const auto pem = [](const std::string& path) {
      return path.empty() ? "" : within(path, [&] { return read_file(path); });
    };
    return {options.api_key, std::chrono::duration<double>(options.timeout_seconds), pem(options.authority_file),
            pem(options.certificate_file), pem(options.key_file)};
  }

  const RemoteOptions options_;
  const Client client_;
};

}  // namespace cameo::cli
