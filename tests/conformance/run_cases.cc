// Runs cases in ONNX's test layout, so that thousands of them cost one process.
//
// Reads one folder from each line of its input, and answers with one line: "ok", or else how the case failed. Each case
// runs on the cpu executor with and without rewrites, and on the reference executor; or, with $CAMEO_TEST_DEVICE, on
// that device with and without rewrites.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>

#include "cameo/engine.h"
#include "cameo/model.h"
#include "cameo/onnx_values.h"

namespace cameo {
namespace {

// Those of ONNX's own runner. The program's one argument, if any, replaces the second.
constexpr double kRelativeTolerance = 1e-3;
double absolute_tolerance = 1e-7;

std::optional<std::string> read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  return std::string(std::istreambuf_iterator<char>(file), {});
}

std::string spell(const Tensor& tensor) {
  return fmt::format("{}{}", name_of(tensor.dtype()), to_string(tensor.shape()));
}

bool is_close(double got, double wanted) {
  if (!std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
  return std::abs(got - wanted) <= absolute_tolerance + kRelativeTolerance * std::abs(wanted);
}

template <typename T, typename Alike>
void compare_as(const Tensor& got, const Tensor& wanted, Alike alike) {
  const Tensor a = got.cast(dtype_of<T>()), b = wanted.cast(dtype_of<T>());
  const std::span<const T> x = a.values<T>(), y = b.values<T>();
  const auto [first, second] = std::mismatch(x.begin(), x.end(), y.begin(), alike);
  if (first == x.end()) return;
  throw std::runtime_error(fmt::format("element {} is {}, not {}", first - x.begin(), *first, *second));
}

void compare(const Tensor& got, const Tensor& wanted) {
  if (spell(got) != spell(wanted)) throw std::runtime_error(fmt::format("got {}, not {}", spell(got), spell(wanted)));
  if (is_container(got.dtype())) {
    for (int64_t i = 0; i < got.size(); ++i) compare(got.values<Tensor>()[i], wanted.values<Tensor>()[i]);
  } else if (is_float(got.dtype())) {
    compare_as<double>(got, wanted, is_close);
  } else if (got.dtype() == DType::kString) {
    compare_as<std::string>(got, wanted, std::equal_to());
  } else {
    compare_as<int64_t>(got, wanted, std::equal_to());
  }
}

// The K-th file is for the input whose name it bears, or else for the K-th that has no default.
std::vector<NamedTensor> read_inputs(const std::string& folder, const std::vector<Port>& ports) {
  std::vector<Port> required;
  std::copy_if(ports.begin(), ports.end(), std::back_inserter(required), [](const Port& p) { return !p.has_default; });
  std::vector<NamedTensor> inputs;
  while (const auto bytes = read_file(fmt::format("{}/input_{}.pb", folder, inputs.size()))) {
    const auto named =
        std::find_if(ports.begin(), ports.end(), [&](auto& p) { return onnx_value_name(*bytes, p) == p.name; });
    const Port& port = named != ports.end() ? *named : required.at(inputs.size());
    inputs.push_back({port.name, parse_onnx_value(*bytes, port)});
  }
  return inputs;
}

// The data sets run in turn on one loaded model.
void run_case(Engine& engine, const std::string& folder, const ModelOptions& options) {
  const Model model(engine, folder + "/model.onnx", options);
  for (int set = 0;; ++set) {
    const std::string data = fmt::format("{}/test_data_set_{}", folder, set);
    if (set > 0 && !read_file(data + "/output_0.pb")) return;
    const std::vector<Tensor> outputs = model.run(read_inputs(data, model.info().inputs));
    for (size_t k = 0; k < outputs.size(); ++k) {
      try {
        compare(outputs[k],
                parse_onnx_value(read_file(fmt::format("{}/output_{}.pb", data, k)).value(), model.info().outputs[k]));
      } catch (const std::exception& error) {
        throw std::runtime_error(fmt::format("data set {}, output {}: {}", set, k, error.what()));
      }
    }
  }
}

std::string verdict_on(Engine& engine, const std::string& folder) {
  std::vector<ModelOptions> ways{{.device = "reference", .optimize = false}, {.optimize = false}, {}};
  if (const char* device = std::getenv("CAMEO_TEST_DEVICE")) ways = {{.device = device, .optimize = false}, {device}};
  for (const ModelOptions& options : ways) {
    try {
      run_case(engine, folder, options);
    } catch (const std::exception& error) {
      std::string verdict =
          fmt::format("{}{}: {}", options.device, options.optimize ? "" : " without rewrites", error.what());
      std::replace_if(
          verdict.begin(), verdict.end(), [](unsigned char c) { return c < ' '; }, ' ');
      return verdict;
    }
  }
  return "ok";
}

}  // namespace
}  // namespace cameo

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the caller reports a crash
  if (argc > 1) cameo::absolute_tolerance = std::stod(argv[1]);
  cameo::Engine engine(2);
  for (std::string folder; std::getline(std::cin, folder);) std::cout << cameo::verdict_on(engine, folder) << std::endl;
}
