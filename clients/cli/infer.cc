#include "clients/cli/commands.h"
#include "clients/cli/inputs.h"
#include "clients/cli/outputs.h"
#include "clients/formats/bad_input.h"

namespace cameo::cli {

void infer(const InferOptions& options) {
  const std::string& address = options.remote.address;
  RemoteModel model = within(address, [&] { return RemoteModel(options.remote); });
  const std::vector<NamedTensor> inputs = gather_inputs(model.inputs(), options.inputs);

  std::vector<Port> ports;
  std::vector<Tensor> values;
  for (auto& [name, tensor] : within(describe_job(address, options.inputs), [&] { return model.run(inputs); })) {
    ports.push_back({.name = name, .dtype = tensor.dtype()});
    values.push_back(std::move(tensor));
  }
  deliver_outputs(ports, values, options.outputs);
}

}  // namespace cameo::cli
