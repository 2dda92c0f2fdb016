// Image classification gives each photo its likeliest labels.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tasks/pictures/photo_task.h"
#include "tasks/text/scoring_job.h"

namespace cameo::tasks {
namespace {

// Many graphs end in a softmax of their own. Logits never happen to look like its result.
bool are_probabilities(std::span<const float> scores) {
  constexpr double kRounding = 0.01;  // This allows for a softmax in 16 bits.
  return std::ranges::min(scores) >= 0 && std::abs(std::reduce(scores.begin(), scores.end(), 0.0) - 1) < kRounding;
}

class ImageClassification : public PhotoTask {
 public:
  ImageClassification(const Candidate& model, const GraphOutput& scores, std::vector<std::string> labels)
      : PhotoTask(model, {.name = "image-classification", .wanted = {scores.name}}, std::move(labels), false),
        scores_(scores),
        gives_logits_(model.config["architectures"] || model.config["pretrained_cfg"]),
        is_multi_label_(model.config["problem_type"].text("") == "multi_label_classification") {
    check_classes(scores.width);
  }

 private:
  Reader reader_for(const Parameters& parameters) const override {
    const uint64_t top_k = parameters.count("top_k").value_or(5);
    read_activation(parameters, Activation::kNone);  // A wrong one is refused before the model runs.
    return [this, top_k, parameters](std::span<const Tensor> outputs, const Framing&) {
      const Tensor tensor = scores_.in(outputs, {1, -1});
      std::vector<float> scores(tensor.values<float>().begin(), tensor.values<float>().end());
      check_classes(std::ssize(scores));
      activate(scores, read_activation(parameters, usual_activation(scores)));
      return best_of(scores, top_k);
    };
  }

  Activation usual_activation(std::span<const float> scores) const {
    if (is_multi_label_) return Activation::kSigmoid;
    if (scores.size() == 1) return gives_logits_ ? Activation::kSigmoid : Activation::kNone;
    return !gives_logits_ && are_probabilities(scores) ? Activation::kNone : Activation::kSoftmax;
  }

  std::vector<Finding> best_of(std::span<const float> scores, size_t most) const {
    std::vector<Finding> best;
    for (const float score : scores) {
      if (std::isnan(score)) fail(ErrorCode::kInvalidModel, "output '{}' holds NaN", scores_.name);
      best.push_back({std::ssize(best), score});
    }
    most = std::min(most, best.size());
    std::ranges::partial_sort(best, best.begin() + most, {},
                              [](const Finding& one) { return std::pair(-one.score, one.class_id); });
    return {best.begin(), best.begin() + most};
  }

  const GraphOutput scores_;
  const bool gives_logits_;  // transformers and timm leave the softmax out of their graphs.
  const bool is_multi_label_;
};

}  // namespace

TaskPtr recognise_image_classification(const Candidate& model) {
  if (!takes_a_photo(model) || model.graph.outputs.empty()) return nullptr;
  const Port& first = model.graph.outputs.front();
  const std::optional<GraphOutput> scores = GraphOutput::find(model, {"logits", first.name}, 2);
  if (!scores || !is_float(model.graph.outputs[scores->index].dtype)) return nullptr;

  // A vector for each photo may as well be an embedding, so something must say that its entries are classes.
  std::vector<std::string> labels = photo_labels(model);
  const bool is_said = model.is("ForImageClassification") || model.is("ForImageClassificationWithTeacher") ||
                       !model.settings.labels.empty() ||
                       (model.config["pretrained_cfg"] && model.config["num_classes"].integer(0) == scores->width);
  const bool labels_fit = !model.config["architectures"] && !labels.empty() && std::ssize(labels) == scores->width;
  return is_said || labels_fit ? std::make_unique<ImageClassification>(model, *scores, std::move(labels)) : nullptr;
}

}  // namespace cameo::tasks
