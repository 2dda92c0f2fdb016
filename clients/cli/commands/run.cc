#include "cameo/engine.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/inputs/inputs.h"
#include "clients/cli/outputs/outputs.h"
#include "clients/cli/terminal/progress.h"
#include "clients/formats/bad_input.h"

namespace cameo::cli {

void run(const RunOptions& options) {
  refuse_overwriting_input(options.outputs.path, options.load.path, options.inputs);
  Engine engine(options.load.threads);
  const Model model = load_model(engine, options.load);
  const std::vector<NamedTensor> inputs = gather_inputs(model.info(), options.load.path, options.inputs);
  const std::vector<Tensor> outputs =
      within(describe_run(options.load.path, options.inputs), [&] { return model.run(inputs); });
  deliver_outputs(model.info(), outputs, options.outputs);
}

}  // namespace cameo::cli
