#include "case_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>

#include "cameo/onnx_values.h"

namespace cameo {
namespace {

std::optional<std::string> read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  return std::string(std::istreambuf_iterator<char>(file), {});
}

std::string spell(const Tensor& tensor) {
  return fmt::format("{}{}", name_of(tensor.dtype()), to_string(tensor.shape()));
}

template <typename T, typename Alike>
void compare_as(const Tensor& got, const Tensor& wanted, Alike alike) {
  const Tensor a = got.cast(dtype_of<T>()), b = wanted.cast(dtype_of<T>());
  const std::span<const T> x = a.values<T>(), y = b.values<T>();
  const auto [first, second] = std::mismatch(x.begin(), x.end(), y.begin(), alike);
  if (first == x.end()) return;
  throw std::runtime_error(fmt::format("element {} is {}, not {}", first - x.begin(), *first, *second));
}

void compare_floats(const Tensor& got, const Tensor& wanted, Tolerance tolerance) {
  const Tensor numbers = wanted.cast(DType::kFloat64);
  double largest = 0;
  for (const double number : numbers.values<double>()) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  compare_as<double>(got, numbers, [&](double x, double y) {
    if (!std::isfinite(y)) return x == y || (std::isnan(x) && std::isnan(y));
    return std::abs(x - y) <= tolerance.absolute + tolerance.relative * std::abs(y) + tolerance.of_largest * largest;
  });
}

void compare_tensors(const Tensor& got, const Tensor& wanted, Tolerance tolerance) {
  if (spell(got) != spell(wanted)) throw std::runtime_error(fmt::format("got {}, not {}", spell(got), spell(wanted)));
  if (is_container(got.dtype())) {
    for (int64_t i = 0; i < got.size(); ++i) {
      compare_tensors(got.values<Tensor>()[i], wanted.values<Tensor>()[i], tolerance);
    }
  } else if (is_float(got.dtype())) {
    compare_floats(got, wanted, tolerance);
  } else if (got.dtype() == DType::kString) {
    compare_as<std::string>(got, wanted, std::equal_to());
  } else {
    compare_as<int64_t>(got, wanted, std::equal_to());
  }
}

}  // namespace

std::string data_set(const std::string& folder, int number) {
  return fmt::format("{}/test_data_set_{}", folder, number);
}

// The K-th file is for the input whose name it bears, or else for the K-th that has no default.
std::vector<NamedTensor> read_inputs(const std::string& data_set, const Model& model) {
  const std::vector<Port>& ports = model.info().inputs;
  std::vector<Port> required;
  std::copy_if(ports.begin(), ports.end(), std::back_inserter(required), [](const Port& p) { return !p.has_default; });
  std::vector<NamedTensor> inputs;
  while (const auto bytes = read_file(fmt::format("{}/input_{}.pb", data_set, inputs.size()))) {
    const auto named =
        std::find_if(ports.begin(), ports.end(), [&](auto& p) { return onnx_value_name(*bytes, p) == p.name; });
    const Port& port = named != ports.end() ? *named : required.at(inputs.size());
    inputs.push_back({port.name, parse_onnx_value(*bytes, port)});
  }
  return inputs;
}

std::vector<Tensor> read_outputs(const std::string& data_set, const Model& model) {
  std::vector<Tensor> outputs;
  while (const auto bytes = read_file(fmt::format("{}/output_{}.pb", data_set, outputs.size()))) {
    outputs.push_back(parse_onnx_value(*bytes, model.info().outputs.at(outputs.size())));
  }
  return outputs;
}

void compare(const std::vector<Tensor>& got, const std::vector<Tensor>& wanted, Tolerance tolerance) {
  if (got.size() != wanted.size())
    throw std::runtime_error(fmt::format("{} outputs, not {}", got.size(), wanted.size()));
  for (size_t k = 0; k < got.size(); ++k) {
    labelled(fmt::format("output {}", k), [&] { compare_tensors(got[k], wanted[k], tolerance); });
  }
}

void labelled(const std::string& label, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    throw std::runtime_error(label + ": " + error.what());
  }
}

void answer_for_each_folder(const std::function<void(const std::string& folder)>& check) {
  for (std::string folder; std::getline(std::cin, folder);) {
    std::string verdict = "ok";
    try {
      check(folder);
    } catch (const std::exception& error) {
      verdict = error.what();
      std::ranges::replace_if(
          verdict, [](unsigned char c) { return c < ' '; }, ' ');
    }
    std::cout << verdict << '\n' << std::flush;
  }
}

}  // namespace cameo
