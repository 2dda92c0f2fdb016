// Checks the optimized cpu path against the reference executor on the unoptimized graph, for cases that have two data
// sets. On every instruction set, requests must also get the same bits alone on one thread as in lock step on three. If
// a case comes with outputs, the reference is checked against them. The one argument is the tolerance. It does not
// apply to an exact output, which is one whose name starts with "e".

#include <array>

#include "cameo/engine.h"
#include "case_files.h"
#include "engine/executors/cpu/instruction_sets.h"

namespace cameo {
namespace {

constexpr int kSets = 2;
constexpr int kThreads = 3;

void compare_paths(Engine& engine, const std::string& folder, Tolerance tolerance) {
  const std::string path = folder + "/model.onnx";
  std::array<Request, kSets> requests;
  std::array<std::vector<Tensor>, kSets> wanted;
  labelled("reference", [&] {
    const Model model(engine, path, {.device = "reference", .optimize = false});
    for (int set = 0; set < kSets; ++set) {
      requests[set].inputs = read_inputs(data_set(folder, set), model);
      wanted[set] = model.run(requests[set].inputs);
      const std::vector<Tensor> given = read_outputs(data_set(folder, set), model);
      if (!given.empty()) compare(wanted[set], given, tolerance);
    }
  });

  for (const std::string& instructions : cpu::instruction_sets()) {
    limit_simd(instructions);
    labelled(instructions, [&] {
      const Model alone(engine, path, {.max_threads = 1}), together(engine, path);
      together.run(std::array{&requests[0], &requests[1]});
      for (int set = 0; set < kSets; ++set) {
        const std::vector<Tensor> outputs = alone.run(requests[set].inputs);
        compare(outputs, wanted[set], tolerance);
        for (size_t k = 0; k < outputs.size(); ++k) {
          const std::string& name = alone.info().outputs[k].name;
          if (name.starts_with("e")) labelled(name, [&] { compare({outputs[k]}, {wanted[set][k]}, {}); });
        }
        labelled("in lock step", [&] { compare(requests[set].outputs, outputs, {}); });
      }
    });
  }
}

}  // namespace
}  // namespace cameo

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the caller reports a crash
  using namespace cameo;
  if (argc != 2) return 2;
  const Tolerance tolerance{.absolute = std::stod(argv[1]), .of_largest = std::stod(argv[1])};
  Engine engine(kThreads);
  answer_for_each_folder([&](const std::string& folder) { compare_paths(engine, folder, tolerance); });
}
