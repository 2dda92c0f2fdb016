#include "clients/cli/outputs/top.h"

#include <algorithm>

#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/json_builder.h"
#include "server/models/classification.h"
#include "tasks/folders/labels.h"
#include "tasks/support/numbers.h"

namespace cameo::cli {
namespace {

using Labels = std::vector<std::string>;

struct Class {
  int64_t index;
  std::string score;
  std::string label;
};

struct Ranking {
  std::string output;
  std::vector<std::vector<Class>> rows;
};

Ranking rank(const std::string& output, const Tensor& scores, int64_t count, const Labels& labels) {
  const Numbers numbers(scores);
  std::vector<int64_t> order(scores.shape().back());
  Ranking ranking{output};
  for (int64_t first = 0; first < scores.size(); first += std::ssize(order)) {
    std::vector<Class>& row = ranking.rows.emplace_back();
    for (const int64_t i : server::top_k(order, count, [&](int64_t index) { return numbers[first + index]; })) {
      row.push_back({i, numbers.text(first + i), i < std::ssize(labels) ? labels[i] : ""});
    }
  }
  return ranking;
}

std::vector<Ranking> rank_outputs(const ModelInfo& info, const std::vector<Tensor>& values,
                                  const OutputOptions& options, const Labels& own) {
  const bool has_file = !options.labels_file.empty();
  const Labels shared = has_file ? tasks::labels_in_file(options.labels_file) : own;
  std::vector<Ranking> rankings;
  std::string shapes;
  for (size_t i = 0; i < values.size(); ++i) {
    const Port& port = info.outputs[i];
    const Tensor& value = values[i];
    shapes +=
        fmt::format("{}'{}' is {} {}", i > 0 ? ", " : "", port.name, name_of(value.dtype()), to_string(value.shape()));
    if (!is_float(value.dtype()) || value.rank() == 0) continue;
    const bool fits = value.shape().back() == std::ssize(shared);
    if (fits || !has_file) rankings.push_back(rank(port.name, value, options.top, fits ? shared : port.labels));
  }
  if (!rankings.empty()) return rankings;
  if (!has_file) throw bad_input("--top needs an output of floats, but {}", shapes);
  throw bad_input("{} has {} labels, one on each line, but no output has as many scores in its last axis: {}",
                  options.labels_file, shared.size(), shapes);
}

}  // namespace

void print_top(const ModelInfo& info, const std::vector<Tensor>& values, const OutputOptions& options,
               const Labels& labels) {
  const std::vector<Ranking> rankings = rank_outputs(info, values, options, labels);
  if (options.json) {
    JsonBuilder json;
    const auto write_class = [&](const Class& best) {
      json.key("index").value(best.index);
      json.key("score").value(std::strtod(best.score.c_str(), nullptr));
      if (!best.label.empty()) json.key("label").value(best.label);
    };
    json.object([&] {
      for (const Ranking& ranking : rankings) {
        json.key(ranking.output).array([&] {
          for (const std::vector<Class>& row : ranking.rows) json.objects(row, write_class);
        });
      }
    });
    return fmt::print("{}", json.text());
  }
  Table table({"output", ">row", ">index", "score", "label"});
  for (const Ranking& ranking : rankings) {
    for (size_t row = 0; row < ranking.rows.size(); ++row) {
      for (const Class& best : ranking.rows[row]) {
        table.add({ranking.output, std::to_string(row), std::to_string(best.index), best.score, best.label});
      }
    }
  }
  table.print();
}

}  // namespace cameo::cli
