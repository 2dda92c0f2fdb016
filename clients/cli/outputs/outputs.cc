#include "clients/cli/outputs/outputs.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "cameo/onnx_values.h"
#include "clients/cli/outputs/row_output.h"
#include "clients/cli/outputs/top.h"
#include "clients/cli/photos/photo_files.h"
#include "clients/cli/sound/sound_tensors.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/json_builder.h"
#include "clients/formats/npy.h"
#include "clients/formats/npz.h"
#include "tasks/support/numbers.h"
#include "tasks/support/port.h"

namespace cameo::cli {
namespace {

constexpr int64_t kElementsShown = 10;

// A model may list an output twice.
std::vector<bool> find_repeats(const std::vector<Port>& ports) {
  const PortIndex index(ports);
  std::vector<bool> is_repeat(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) is_repeat[i] = index.find(ports[i].name) != &ports[i];
  return is_repeat;
}

std::string as_json(const std::vector<Port>& ports, const std::vector<Tensor>& values) {
  const std::vector<bool> is_repeat = find_repeats(ports);
  JsonBuilder json;
  json.object([&] {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!is_repeat[i]) json.key(ports[i].name).value(values[i], ports[i]);
    }
  });
  return json.text();
}

// An .npz archive holds only arrays, so a container becomes several arrays, or one empty array if it holds nothing.
void add_arrays(const std::string& name, const Tensor& value, std::vector<NamedTensor>& arrays) {
  if (!is_container(value.dtype())) return arrays.push_back({name, value});
  const std::span<const Tensor> parts = value.values<Tensor>();
  if (parts.empty()) return arrays.push_back({name, Tensor(DType::kFloat32, {0})});
  if (value.dtype() == DType::kOptional) return add_arrays(name, parts[0], arrays);
  if (value.dtype() == DType::kMap) {
    add_arrays(name + ".keys", parts[0], arrays);
    return add_arrays(name + ".values", parts[1], arrays);
  }
  for (size_t i = 0; i < parts.size(); ++i) add_arrays(fmt::format("{}.{}", name, i), parts[i], arrays);
}

std::vector<NamedTensor> as_arrays(const std::vector<Port>& ports, const std::vector<Tensor>& values) {
  const std::vector<bool> is_repeat = find_repeats(ports);
  std::vector<NamedTensor> arrays;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (is_repeat[i]) continue;
    const Port& port = ports[i];
    add_arrays(port.name, values[i], arrays);
    if (port.labels.empty()) continue;
    arrays.push_back(
        {port.name + ".labels", Tensor::of({std::ssize(port.labels)}, port.labels).cast(port.label_dtype)});
  }
  return arrays;
}

void save_in_folder(const std::vector<Port>& ports, const std::vector<Tensor>& values,
                    const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw bad_input("cannot make this folder: {}; -o takes a .npz or .json file, or a folder", error.message());
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string file = fmt::format("output_{}.pb", i);
    within(file, [&] { write_file(folder / file, serialize_onnx_value(values[i], ports[i])); });
  }
  // Outputs with higher numbers are left from an earlier run, and would be mistaken for this run's.
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    size_t number = 0;
    const bool is_output = RE2::FullMatch(file.filename().string(), R"(output_(0|[1-9]\d{0,8})\.pb)", &number);
    if (is_output && number >= ports.size()) std::filesystem::remove(file);
  }
}

std::string as_rows(const std::vector<Port>& ports, const std::vector<Tensor>& values, tables::RowFormat format) {
  const std::vector<bool> is_repeat = find_repeats(ports);
  std::vector<tables::Column> columns;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& value = values[i];
    if (!is_repeat[i])
      columns.push_back({ports[i].name, value.rank() == 0 ? value.reshaped({1}) : value, ports[i].labels});
  }
  return tables::RowWriter(format).write(columns);
}

void save(const std::vector<Port>& ports, const std::vector<Tensor>& values, const OutputOptions& options) {
  const std::string& path = options.path;
  const std::string extension = extension_of(path);
  if (extension == ".wav") return write_file(path, as_wav(ports, values, options.sample_rate));
  if (extension == ".json") return write_file(path, as_json(ports, values));
  if (const auto format = row_format_of(path)) return write_file(path, as_rows(ports, values, *format));
  if (extension == ".npz") return write_npz(path, as_arrays(ports, values));
  if (extension == ".npy") {
    const std::vector<NamedTensor> arrays = as_arrays(ports, values);
    if (arrays.size() != 1)
      throw bad_input("a .npy file holds one array, but there are {}; name it .npz", arrays.size());
    return write_file(path, serialize_npy(arrays[0].tensor));
  }
  save_in_folder(ports, values, path);
}

std::string statistics(const Tensor& value) {
  const Numbers numbers(value);
  int64_t lowest = -1;
  int64_t highest = -1;
  int64_t nans = 0;
  long double sum = 0;
  for (int64_t i = 0; i < value.size(); ++i) {
    const long double number = numbers[i];
    if (std::isnan(number)) {
      ++nans;
      continue;
    }
    sum += number;
    if (lowest < 0 || number < numbers[lowest]) lowest = i;
    if (highest < 0 || number > numbers[highest]) highest = i;
  }
  if (nans == value.size()) return "all NaN";
  return fmt::format("min {}, mean {:.4g}, max {} at {}{}", numbers.text(lowest),
                     static_cast<double>(sum / (value.size() - nans)), numbers.text(highest), highest,
                     nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

void print_summary(const std::vector<Port>& ports, const std::vector<Tensor>& values) {
  Table table({"output", "type", "shape", "values"});
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& value = values[i];
    const bool too_many = value.size() > kElementsShown && is_plain(value.dtype()) && ports[i].labels.empty();
    table.add({ports[i].name,
               is_container(value.dtype()) ? describe_type(ports[i]) : std::string(name_of(value.dtype())),
               to_string(value.shape()), too_many ? statistics(value) : first_elements(value, ports[i])});
  }
  table.print();
}

}  // namespace

void check_output_name(const std::string& path) {
  const std::string extension = extension_of(path);
  std::error_code absent;
  if (extension.empty() || extension == ".npy" || extension == ".npz" || extension == ".wav" || row_format_of(path) ||
      std::filesystem::is_directory(path, absent))
    return;
  throw bad_input(
      "{}: cameo does not save these outputs as {}; use .csv, .tsv, .json, .jsonl, .npy, .npz or .wav, or end a "
      "folder's name with /{}",
      path, extension, is_picture(extension) ? ". For a photo with its boxes, use --draw" : "");
}

void refuse_unused_flags(const OutputOptions& options) {
  if (!options.drawings.empty()) throw bad_input("--draw is only for photos");
  if (!options.labels_file.empty() && options.top == 0) throw bad_input("--labels needs --top, a table or photos");
}

std::string first_elements(const Tensor& value, const Port& port) {
  const std::optional<Numbers> numbers = is_plain(value.dtype()) ? std::optional(Numbers(value)) : std::nullopt;
  const auto element = [&](int64_t i) {
    if (is_container(value.dtype())) return to_string(value.values<Tensor>()[i].shape());
    if (!numbers) return fmt::format("\"{:.40}\"", value.values<std::string>()[i]);
    return is_float(value.dtype()) ? fmt::format("{:.4g}", static_cast<double>((*numbers)[i])) : numbers->text(i);
  };
  std::string text;
  for (int64_t i = 0; i < std::min(value.size(), kElementsShown); ++i) {
    if (i > 0) text += ", ";
    if (!port.labels.empty()) text += port.labels[i % port.labels.size()] + ": ";
    text += element(i);
  }
  return value.size() > kElementsShown ? text + ", ..." : text;
}

void deliver_outputs(const ModelInfo& info, const std::vector<Tensor>& values, const OutputOptions& options,
                     const std::vector<std::string>& labels) {
  const std::vector<Port>& ports = info.outputs;
  if (!options.path.empty()) within(options.path, [&] { save(ports, values, options); });
  if (options.top > 0) {
    print_top(info, values, options, labels);
  } else if (options.json) {
    fmt::print("{}", as_json(ports, values));
  } else if (options.path.empty()) {
    print_summary(ports, values);
  }
}

}  // namespace cameo::cli
