#include "walk.h"

namespace cameo::gpu {

Walk Walk::over(std::span<const cameo_tensor> tensors) {
  Walk walk(tensors.size());
  const cameo_tensor& whole = tensors.back();
  for (int back = 1; back <= whole.rank; ++back) {
    std::vector<int64_t> strides;
    for (const cameo_tensor& tensor : tensors) {
      const int axis = tensor.rank - back;
      strides.push_back(axis < 0 || tensor.shape[axis] == 1 ? 0 : tensor.strides[axis]);
    }
    walk.add_axis(whole.shape[whole.rank - back], std::move(strides));
  }
  return walk;
}

void Walk::add_axis(int64_t size, std::vector<int64_t> strides) {
  if (size == 1) return;
  bool continues = !axes_.empty();
  for (size_t i = 0; continues && i < tensors_; ++i)
    continues = strides[i] == axes_.back().strides[i] * axes_.back().size;
  if (continues) {
    axes_.back().size *= size;
  } else {
    axes_.push_back({size, std::move(strides)});
  }
}

int64_t Walk::size() const {
  int64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.size;
  return count;
}

std::string Walk::field(std::string_view name, size_t tensors) {
  return fmt::format("struct {{ int size, rank; struct {{ int size, strides[{}]; }} axes[{}]; }} {};", tensors,
                     kMaxRank, name);
}

std::string Walk::statement(std::string_view name, size_t tensors, std::string_view index) {
  std::string declarations, steps;
  for (size_t i = 0; i < tensors; ++i) {
    declarations += fmt::format("  int {}_{} = 0;\n", name, i);
    steps += fmt::format("    {0}_{1} += place * a.{0}.axes[axis].strides[{1}];\n", name, i);
  }
  return fmt::format(R"({0}  for (int axis = 0, rest = {2}; axis < a.{1}.rank; ++axis) {{
    int place = rest;
    if (axis + 1 < a.{1}.rank) {{
      rest /= a.{1}.axes[axis].size;
      place -= rest * a.{1}.axes[axis].size;
    }}
{3}  }}
)",
                     declarations, name, index, steps);
}

void Walk::add_to(Args& args) const {
  args.add(size());
  args.add(std::ssize(axes_));
  for (const Axis& axis : axes_) {
    args.add(axis.size);
    args.add(axis.strides);
  }
  for (size_t unused = (kMaxRank - axes_.size()) * (tensors_ + 1); unused > 0; --unused) args.add(0);
}

Map::Map(Gpu& gpu, const std::vector<std::string>& input_types, const std::string& result_type, std::string_view body) {
  const size_t inputs = input_types.size();
  std::vector<Pointer> pointers;
  std::string text = "  if (THREAD >= a.at.size) return;\n" + Walk::statement("at", inputs + 1, "THREAD");
  for (size_t i = 0; i < inputs; ++i) {
    pointers.push_back({"const " + input_types[i], fmt::format("in{}", i)});
    text += fmt::format("  const {0} x{1} = in{1}[at_{1}];\n", input_types[i], i);
  }
  pointers.insert(pointers.end(), {{result_type, "out"}, {"long", "fault"}});
  text += fmt::format("  {} result;\n{}\n  out[at_{}] = result;\n", result_type, body, inputs);
  program_ = gpu.program(kernel_text(pointers, "int call, number; " + Walk::field("at", inputs + 1), text));
}

void Map::enqueue(Gpu& gpu, std::span<const cameo_tensor> inputs, const cameo_tensor& output, int64_t number) const {
  std::vector<cameo_tensor> tensors(inputs.begin(), inputs.end());
  tensors.push_back(output);
  std::vector<void*> pointers;
  pointers.reserve(tensors.size() + 1);
  for (const cameo_tensor& tensor : tensors) pointers.push_back(tensor.data);
  pointers.push_back(gpu.fault_record());
  Args args(gpu.current_call(), number);
  Walk::over(tensors).add_to(args);
  gpu.launch(program_, size_of(output), pointers, args);
}

}  // namespace cameo::gpu
