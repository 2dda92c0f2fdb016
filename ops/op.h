#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/attributes.h"
#include "ops/sizes/symbols.h"
#include "ops/tensors/view.h"
#include "ops/type.h"

namespace cameo {

class Expr;
using Exprs = std::vector<Expr>;
using Tensors = std::vector<Tensor>;

enum class OpClass { kElementwise, kView, kReduce, kContraction, kGather, kControl, kOpaque };

enum Trait : unsigned {
  kImpure = 1,      // The op is never constant-folded, or merged with an equal one.
  kInPlace = 2,     // The output may overwrite an input of the same shape.
  kAnyStrides = 4,  // The reference kernel accepts any strides. Otherwise it is given dense operands.
};

struct OpInfo {
  std::string_view name;
  OpClass op_class;
  unsigned traits = 0;
};

// Says where a view's elements lie in its buffer. Strides and offset count elements.
struct Layout {
  Shape strides;
  Dim offset;
};

// An Op holds any op as a value. Each op is a struct with these members:
//
//   static constexpr OpInfo kInfo;
//   auto attributes() const;                      a tuple of its fields, if it has any
//   Types infer(const Types&, Symbols&) const;    the rule for types and shapes
//   bool commutative() const;                     only for an op whose operands may be swapped
//
// It also has one of four ways to run:
//
//   void evaluate(const Call&) const;             the reference kernel, which fills outputs of known shape
//   Tensors produce(const Tensors&) const;        a kernel that makes its outputs: for late sizes and containers
//   optional<Layout> view(const Shape&, const Layout&) const;
//                                                 new strides and no work; nullopt if the input must be dense
//   Exprs expand(const Exprs&) const;             a composite's definition in other ops
//
// Control flow ops have none of these, because the runtime runs them itself.
class Op {
 public:
  enum class Form { kEvaluated, kProduced, kView, kComposite, kControl };

  template <typename T>
    requires requires { T::kInfo; }
  Op(T op) : self_(std::make_shared<Holder<T>>(std::move(op))) {}

  const OpInfo& info() const { return *self_->info; }
  std::string_view name() const { return info().name; }
  bool has(Trait trait) const { return (info().traits & trait) != 0; }
  bool is(OpClass op_class) const { return info().op_class == op_class; }
  Form form() const { return self_->form; }

  template <typename T>
  const T* as() const {
    return self_->info == &T::kInfo ? static_cast<const T*>(self_->address()) : nullptr;
  }

  // Returns the name and the attributes. Two ops are equal when these are.
  std::string to_string() const { return std::string(name()) + self_->attributes(); }
  bool operator==(const Op& other) const {
    return self_->info == other.self_->info && to_string() == other.to_string();
  }

  bool reads_symbols() const { return self_->reads_symbols(); }
  bool commutative() const { return self_->commutative(); }
  Types infer(const Types& inputs, Symbols& symbols) const { return self_->infer(inputs, symbols); }
  void evaluate(const Call& call) const { self_->evaluate(call); }
  Tensors produce(const Tensors& inputs) const { return self_->produce(inputs); }
  std::optional<Layout> view(const Shape& shape, const Layout& layout) const { return self_->view(shape, layout); }
  void expand(const Exprs& inputs, Exprs& outputs) const { self_->expand(inputs, outputs); }

 private:
  struct Erased {
    virtual ~Erased() = default;
    virtual const void* address() const = 0;
    virtual std::string attributes() const = 0;
    virtual bool reads_symbols() const = 0;
    virtual bool commutative() const = 0;
    virtual Types infer(const Types&, Symbols&) const = 0;
    virtual void evaluate(const Call&) const = 0;
    virtual Tensors produce(const Tensors&) const = 0;
    virtual std::optional<Layout> view(const Shape&, const Layout&) const = 0;
    virtual void expand(const Exprs&, Exprs&) const = 0;

    const OpInfo* info = nullptr;
    Form form = Form::kControl;
  };

  template <typename T>
  struct Holder final : Erased {
    static constexpr Form kForm = requires { &T::evaluate; }  ? Form::kEvaluated
                                  : requires { &T::produce; } ? Form::kProduced
                                  : requires { &T::view; }    ? Form::kView
                                  : requires { &T::expand; }  ? Form::kComposite
                                                              : Form::kControl;

    explicit Holder(T value) : op(std::move(value)) {
      info = &T::kInfo;
      form = kForm;
    }
    const void* address() const override { return &op; }
    std::string attributes() const override {
      if constexpr (!std::is_empty_v<T>) return describe(op.attributes());
      return "";
    }
    bool reads_symbols() const override {
      if constexpr (!std::is_empty_v<T>) return mentions_symbols(op);
      return false;
    }
    bool commutative() const override {
      if constexpr (requires { &T::commutative; }) return op.commutative();
      return false;
    }
    Types infer(const Types& inputs, Symbols& symbols) const override { return op.infer(inputs, symbols); }
    void evaluate(const Call& call) const override {
      if constexpr (kForm == Form::kEvaluated) op.evaluate(call);
    }
    Tensors produce(const Tensors& inputs) const override {
      if constexpr (kForm == Form::kProduced) return op.produce(inputs);
      return {};
    }
    std::optional<Layout> view(const Shape& shape, const Layout& layout) const override {
      if constexpr (kForm == Form::kView) return op.view(shape, layout);
      return std::nullopt;
    }
    void expand(const Exprs& inputs, Exprs& outputs) const override {
      if constexpr (kForm == Form::kComposite) outputs = op.expand(inputs);
    }

    T op;
  };

  std::shared_ptr<const Erased> self_;
};

// Runs an op on whole tensors, outside any plan. The op must be neither a composite nor control flow.
Tensors run_op(const Op& op, const Tensors& inputs);

}  // namespace cameo
