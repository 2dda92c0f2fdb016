#include "engine/compiler/onnx/operators/einsum.h"

#include <algorithm>
#include <cctype>

#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

// A Term is a value with a one-character label for each axis. The axes of an ellipsis get the character codes 1, 2,
// ..., counted from its end.
struct Term {
  Expr value;
  std::string labels;

  Shape sizes(const std::string& wanted) const {
    Shape shape;
    for (const char label : wanted) shape.push_back(value.dim(static_cast<int>(labels.find(label))));
    return shape;
  }

  Expr arranged(const std::string& order) const {
    std::vector<int> axes;
    for (const char label : order) axes.push_back(static_cast<int>(labels.find(label)));
    return transpose(value, axes);
  }
};

// Returns the labels that are among `others`, or, if `wanted` is false, those that are not.
std::string among(std::string labels, const std::string& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != std::string::npos) != wanted; });
  return labels;
}

std::string spell_out(std::string text, int ellipsis) {
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  expect(std::all_of(text.begin(), text.end(), [](unsigned char c) { return std::isalpha(c); }),
         "the equation may hold only letters and one ellipsis in a term");
  for (int axis = 1; axis <= ellipsis && dots != std::string::npos; ++axis)
    text.insert(dots, 1, static_cast<char>(axis));
  return text;
}

Term take_diagonals(Term term) {
  for (int second = static_cast<int>(term.labels.size()) - 1; second > 0; --second) {
    const int first = static_cast<int>(term.labels.find(term.labels[second]));
    if (first == second) continue;
    const Dim size = term.value.dim(first);
    term.value.emitter().symbols().require(is_equal(size, term.value.dim(second)),
                                           "a repeated label names axes of unequal size in {}", {term.value.shape()});
    term.value =
        slice(merge_axes(move_axis(term.value, second, first + 1), first, first + 2), first, 0, size, size + 1);
    term.labels.erase(second, 1);
  }
  return term;
}

Term sum_all_but(const Term& term, const std::string& keep) {
  const std::string kept = among(term.labels, keep);
  std::vector<int> axes;
  for (const char label : among(term.labels, keep, false)) axes.push_back(static_cast<int>(term.labels.find(label)));
  return {reshape(reduce(ReduceFn::kSum, term.value, axes), term.sizes(kept)), kept};
}

Term contract(Term a, Term b, const std::string& keep) {
  a = sum_all_but(a, keep + b.labels);
  b = sum_all_but(b, keep + a.labels);
  const std::string shared = among(a.labels, b.labels);
  const std::string batch = among(shared, keep), inner = among(shared, keep, false);
  const std::string rows = among(a.labels, shared, false), columns = among(b.labels, shared, false);
  const Shape depth = a.value.emitter().symbols().broadcast(a.sizes(inner), b.sizes(inner));
  const Expr left = reshape(broadcast(a.arranged(batch + rows + inner), joined(a.sizes(batch + rows), depth)),
                            joined(a.sizes(batch), {product(a.sizes(rows)), product(depth)}));
  const Expr right =
      reshape(broadcast(b.arranged(batch + inner + columns), joined(joined(b.sizes(batch), depth), b.sizes(columns))),
              joined(b.sizes(batch), {product(depth), product(b.sizes(columns))}));
  const Expr result = inner.empty() ? left * right : matmul(left, right);
  const Shape shape = joined(joined(sub_shape(result.shape(), 0, result.rank() - 2), a.sizes(rows)), b.sizes(columns));
  return {reshape(result, shape), batch + rows + columns};
}

// Returns the output of an equation without "->": the ellipsis, and then the letters that occur once, in alphabetical
// order.
std::string implied_output(const std::string& inputs) {
  std::string output = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::count(inputs.begin(), inputs.end(), letter) == 1) output += letter;
  }
  return output;
}

}  // namespace

Expr einsum(std::string_view equation, const Exprs& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  expect(std::count(inputs.begin(), inputs.end(), ',') + 1 == std::ssize(operands),
         "the equation '{}' does not have {} terms", equation, operands.size());

  std::vector<Term> terms;
  int ellipsis = 0;
  size_t start = 0;
  for (const Expr operand : operands) {
    const std::string written = inputs.substr(start, inputs.find(',', start) - start);
    start += written.size() + 1;
    const int unnamed = operand.rank() - static_cast<int>(spell_out(written, 0).size());
    const Term term{operand, spell_out(written, unnamed)};
    expect(std::ssize(term.labels) == operand.rank(), "the term '{}' does not have rank {}", written, operand.rank());
    terms.push_back(take_diagonals(term));
    ellipsis = std::max(ellipsis, unnamed);
  }

  const std::string output =
      spell_out(arrow == std::string::npos ? implied_output(inputs) : text.substr(arrow + 2), ellipsis);
  std::vector<std::string> needed_after(terms.size(), output);
  for (size_t i = terms.size() - 1; i > 0; --i) {
    needed_after[i - 1] = needed_after[i] + among(terms[i].labels, needed_after[i], false);
  }
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) result = contract(result, terms[i], needed_after[i]);
  result = sum_all_but(result, output);
  expect(result.labels.size() == output.size(), "the output of '{}' repeats a label, or has one that no input has",
         equation);
  return result.arranged(output);
}

}  // namespace cameo::onnx
