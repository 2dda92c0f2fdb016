// The inputs of all steps are projected in one matrix product. Only the product with the state is left in the loop.

#include "engine/compiler/onnx/operators/layers/recurrent.h"

#include "engine/compiler/onnx/operators/checks.h"
#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/scan.h"
#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

enum Input { kX = 0, kBias = 3, kLengths = 4, kInitialState = 5, kPeepholes = 7 };

struct Nonlinearity {
  const NamedActivation* function;
  double alpha;
  double beta;
  std::optional<double> clip;

  Expr operator()(Expr x) const { return function->apply(clip ? minimum(maximum(x, -*clip), *clip) : x, alpha, beta); }
};

// Returns the activations of all directions. Each activation that has parameters takes the next unused entries of
// "activation_alpha" and "activation_beta".
std::vector<Nonlinearity> nonlinearities(const Operation& node, Cell cell, int directions) {
  const std::vector<std::string> usual = cell == Cell::kPlain ? std::vector<std::string>{"Tanh"}
                                         : cell == Cell::kGru ? std::vector<std::string>{"Sigmoid", "Tanh"}
                                                              : std::vector<std::string>{"Sigmoid", "Tanh", "Tanh"};
  const std::vector<std::string>& names = node.texts("activations");
  const std::vector<float>&alphas = node.reals("activation_alpha"), &betas = node.reals("activation_beta");
  const size_t count = usual.size() * directions;
  expect(names.empty() || names.size() >= count, "there must be {} activations", count);
  std::vector<Nonlinearity> result;
  for (size_t i = 0, a = 0, b = 0; i < count; ++i) {
    const NamedActivation& f = find_activation(names.empty() ? usual[i % usual.size()] : names[i]);
    result.push_back({&f, f.parameters > 0 && a < alphas.size() ? alphas[a++] : f.alpha,
                      f.parameters > 1 && b < betas.size() ? betas[b++] : f.beta,
                      node.has("clip") ? std::optional(node.real("clip")) : std::nullopt});
  }
  return result;
}

// A Stepper computes one time step in one direction. `x` is the projected input, and `r` holds the recurrence weights,
// [gates * hidden, hidden].
struct Stepper {
  Cell cell;
  int direction;
  std::vector<Nonlinearity> f;
  bool couples_gates;        // In an LSTM, this makes the forget gate 1 minus the input gate.
  bool linear_before_reset;  // This applies only to a GRU.

  Exprs operator()(const Exprs& state, const Exprs& entries, const Exprs& captured) const {
    // The weights are taken apart here, where they are still constants.
    const auto own = [&](Expr all) { return all ? widened(pick(all, 0, direction)) : all; };
    const Expr x = entries[0], is_live = entries[1], r = own(captured[0]), h = state[0];
    Exprs next = cell == Cell::kPlain ? Exprs{f[0](x + project(h, r))}
                 : cell == Cell::kGru ? Exprs{gru(x, h, r, own(captured[1]))}
                                      : lstm(x, h, state[1], r, own(captured[2]));
    const Expr output = is_live ? select(is_live, next[0], 0) : next[0];
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = reshape(is_live ? select(is_live, next[i], state[i]) : next[i], state[i].shape());
    return joined(next, {output});
  }

  static Expr project(Expr h, Expr r) { return matmul(h, swap_axes(r, 0, 1)); }

  Expr gru(Expr x, Expr h, Expr r, Expr bias) const {
    const Dim& n = h.dim(1);
    const Expr gates = f[0](slice(x, 1, 0, 2 * n) + project(h, slice(r, 0, 0, 2 * n)));
    const Expr update = slice(gates, 1, 0, n), reset = slice(gates, 1, n, n);
    Expr recalled = project(linear_before_reset ? h : reset * h, slice(r, 0, 2 * n, n));
    if (bias) recalled = recalled + slice(bias, 0, 5 * n, n);
    const Expr candidate = f[1](slice(x, 1, 2 * n, n) + (linear_before_reset ? reset * recalled : recalled));
    return (1 - update) * candidate + update * h;
  }

  Exprs lstm(Expr x, Expr h, Expr c, Expr r, Expr peepholes) const {
    enum Gate { kIn, kOut, kForget, kCandidate };
    const Dim& n = h.dim(1);
    const Expr sums = project(h, r) + x;
    const auto gate = [&](Gate which, Expr memory) {
      const Expr sum = slice(sums, 1, n * which, n);
      return f[0](peepholes ? sum + memory * slice(peepholes, 0, n * which, n) : sum);
    };
    const Expr in = gate(kIn, c);
    const Expr memory = (couples_gates ? 1 - in : gate(kForget, c)) * c + in * f[1](slice(sums, 1, n * kCandidate, n));
    Nonlinearity unclipped = f[2];
    unclipped.clip.reset();
    return {gate(kOut, memory) * unclipped(memory), memory};
  }
};

// Adds the recurrence's bias to the input's. The recurrence bias of a GRU's candidate is left out, because the reset
// gate may have to multiply it.
Expr merged_bias(Expr both, Cell cell, const Dim& hidden) {
  const Expr halves = split_axis(both, 0, {2, floor_div(both.dim(0), 2)}), second = pick(halves, 0, 1);
  return pick(halves, 0, 0) +
         (cell == Cell::kGru ? pad(slice(second, 0, 0, 2 * hidden), 0, 0, hidden, both.scalar(0)) : second);
}

template <Cell kCell>
Exprs layer(const Operation& node) {
  return recurrent_layer(node, kCell, node[1], node[2]);
}

constexpr Operator kOperators[] = {
    {"GRU", layer<Cell::kGru>,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset "
     "output_sequence"},
    {"LSTM", layer<Cell::kLstm>,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout output_sequence"},
    {"RNN", layer<Cell::kPlain>,
     "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"},
};

}  // namespace

Exprs recurrent_layer(const Operation& node, Cell cell, Expr weights, Expr recurrence) {
  const bool batch_first = node.flag("layout");
  const auto in_layout = [&](Expr x) { return batch_first ? swap_axes(x, 0, 1) : x; };
  const std::string_view way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1, states = cell == Cell::kLstm ? 2 : 1;
  const int gates = cell == Cell::kPlain ? 1 : cell == Cell::kGru ? 3 : 4;
  const Expr x = in_layout(widened(node.of_rank(kX, 3)));
  expect(weights.rank() == 3 && recurrence.rank() == 3, "the weights must have rank 3");
  const Dim &steps = x.dim(0), &batch = x.dim(1);
  const Dim hidden = node.has("hidden_size") ? node.positive("hidden_size") : recurrence.dim(2);
  weights = reshape(weights, {directions, gates * hidden, weights.dim(2)});
  recurrence = reshape(recurrence, {directions, gates * hidden, hidden});
  const Expr bias = node.optional(kBias) ? reshape(node[kBias], {directions, 2 * gates * hidden}) : Expr();
  const std::vector<Nonlinearity> functions = nonlinearities(node, cell, directions);

  // Steps past the end of a row leave its state alone, so the backward direction can simply flip the padded rows.
  Expr is_live;
  if (node.optional(kLengths)) {
    const Expr lengths = within(node[kLengths], 0, steps, "sequence_lens");
    is_live = less(positions(node.builder(), steps, 2), reshape(lengths, {batch, 1}));
  }

  std::vector<Exprs> results(1 + states);
  for (int d = 0; d < directions; ++d) {
    const auto in_order = [&](Expr sequence) {
      return sequence && (d == 1 || way == "reverse") ? flip(sequence, 0) : sequence;
    };
    Expr projected = Stepper::project(in_order(x), widened(pick(weights, 0, d)));
    if (bias) projected = projected + merged_bias(widened(pick(bias, 0, d)), cell, hidden);
    Exprs state(states, full(x, {batch, hidden}, 0));
    for (int i = 0; i < states; ++i) {
      if (node.optional(kInitialState + i))
        state[i] = reshape(widened(pick(in_layout(node.of_rank(kInitialState + i, 3)), 0, d)), {batch, hidden});
    }
    const auto own = functions.begin() + d * std::ssize(functions) / directions;
    const Stepper step{cell,
                       d,
                       {own, own + std::ssize(functions) / directions},
                       node.flag("input_forget"),
                       node.flag("linear_before_reset")};
    const Exprs out =
        scan(state, {projected, in_order(is_live)}, {recurrence, bias, node.optional(kPeepholes)}, 1, step);
    results[0].push_back(in_order(reshape(out[states], {steps, 1, batch, hidden})));
    for (int i = 0; i < states; ++i) results[1 + i].push_back(reshape(out[i], {1, batch, hidden}));
  }

  const Expr y = concat(results[0], 1);
  Exprs outputs{batch_first ? move_axis(y, 2, 0) : y};
  for (int i = 0; i < states; ++i) outputs.push_back(in_layout(concat(results[1 + i], 0)));
  for (Expr& output : outputs) output = cast(output, node[kX].dtype());
  return outputs;
}

Family recurrent_operators() { return {"Recurrent layers", "", kOperators}; }

}  // namespace cameo::onnx
