#include "engine/executors/reference/reference.h"

namespace cameo {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(Op op) : op_(std::move(op)) {}

  std::string name() const override { return "reference"; }
  Strides input_strides(int) const override { return output_strides(); }
  Strides output_strides() const override { return op_.has(kAnyStrides) ? Strides::kAny : Strides::kDense; }

 private:
  void run_one(const Call& call, Team&) const override { op_.evaluate(call); }

  Op op_;
};

class ReferenceExecutor final : public Executor {
 public:
  std::string_view name() const override { return "reference"; }
  bool takes(const Node& node) const override { return node.op.form() == Op::Form::kEvaluated; }

  Kernels compile(std::span<const Node* const> nodes) const override {
    Kernels kernels;
    for (const Node* node : nodes) kernels.push_back(std::make_unique<ReferenceKernel>(node->op));
    return kernels;
  }
};

}  // namespace

const Executor& reference_executor() {
  static const ReferenceExecutor executor;
  return executor;
}

}  // namespace cameo
