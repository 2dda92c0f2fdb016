// Object detection gives each photo a label, a score and a box for every object in it, best first.

#include <algorithm>

#include "tasks/pictures/photo_task.h"
#include "tasks/text/text_model.h"

namespace cameo::tasks {
namespace {

using Box = std::array<float, 4>;

constexpr const char* kName = "object-detection";

float read_share(const Parameters& parameters, std::string_view key, double usual) {
  const double share = parameters.number(key).value_or(usual);
  if (!(share >= 0 && share <= 1)) reject("parameter '{}' must be from 0 to 1", key);
  return static_cast<float>(share);
}

Box around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

// Takes a box from the pixels that the model saw to those of the photo.
Box in_photo(const Box& box, const Framing& framing) {
  const auto& [photo, seen] = framing;
  const auto x = [&](double edge) -> float { return (edge + seen.left) * photo.width / seen.scaled.width; };
  const auto y = [&](double edge) -> float { return (edge + seen.top) * photo.height / seen.scaled.height; };
  return {x(box[0]), y(box[1]), x(box[2]), y(box[3])};
}

void sort_best_first(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(), &Finding::score);
}

// DETR answers a fixed number of queries, each with one object or with its last class, which means none.
class Detr : public PhotoTask {
 public:
  Detr(const Candidate& model, const GraphOutput& logits, const GraphOutput& boxes)
      : PhotoTask(model, {.name = kName, .wanted = {logits.name, boxes.name}}, photo_labels(model), true),
        logits_(logits),
        boxes_(boxes) {}

 private:
  Reader reader_for(const Parameters& parameters) const override {
    return [this, threshold = read_share(parameters, "threshold", 0.5)](auto outputs, const Framing& framing) {
      return read(outputs, framing, threshold);
    };
  }

  std::vector<Finding> read(std::span<const Tensor> outputs, const Framing& framing, float threshold) const {
    const Tensor logits = logits_.in(outputs, {1, -1, -1});
    const int64_t queries = logits.shape()[1], width = logits.shape()[2];
    const Tensor boxes = boxes_.in(outputs, {1, queries, 4});
    check_classes(width - 1);

    const auto [rows, columns] = framing.placement.window;
    std::vector<Finding> findings;
    std::vector<float> scores(width);
    for (int64_t query = 0; query < queries && width > 1; ++query) {
      std::ranges::copy(logits.values<float>().subspan(query * width, width), scores.begin());
      softmax(scores);
      const auto best = std::max_element(scores.begin(), scores.end() - 1);
      if (!(*best > threshold)) continue;
      const float* shares = &boxes.values<float>()[4 * query];
      const Box box = around(shares[0] * columns, shares[1] * rows, shares[2] * columns, shares[3] * rows);
      findings.push_back({best - scores.begin(), *best, in_photo(box, framing)});
    }
    sort_best_first(findings);
    return findings;
  }

  const GraphOutput logits_;
  const GraphOutput boxes_;
};

// Returns the area that two boxes share, as a part of the area that they cover together.
float intersection_over_union(const Box& a, const Box& b) {
  const auto area = [](const Box& box) { return std::max(box[2] - box[0], 0.f) * std::max(box[3] - box[1], 0.f); };
  const float shared = area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared / (area(a) + area(b) - shared);
}

// YOLO proposes a box at every place in the picture, so most objects get several. The defaults are Ultralytics'.
class Yolo : public PhotoTask {
 public:
  Yolo(const Candidate& model, const GraphOutput& output)
      : PhotoTask(model, {.name = kName, .wanted = {output.name}}, photo_labels(model), true), output_(output) {}

 private:
  static constexpr size_t kMostFindings = 300;
  static constexpr int64_t kFinishedWidth = 6;

  Reader reader_for(const Parameters& parameters) const override {
    return [this, threshold = read_share(parameters, "threshold", 0.25), iou = read_share(parameters, "iou", 0.7)](
               std::span<const Tensor> outputs, const Framing& framing) {
      const Tensor output = output_.in(outputs, {1, -1, -1});
      const bool is_finished = output.shape()[2] == kFinishedWidth;
      // An overlap is never above 1, so that leaves the graph's own suppression as it is.
      std::vector<Finding> findings =
          is_finished ? suppress(finished(output, threshold), 1) : suppress(proposals(output, threshold), iou);
      for (Finding& finding : findings) finding.box = clipped(in_photo(finding.box, framing), framing.photo);
      return findings;
    };
  }

  // Reads [1, 4 + classes, places], which holds each box's centre and size, and then a score for each class.
  std::vector<Finding> proposals(const Tensor& output, float threshold) const {
    const int64_t classes = std::max<int64_t>(output.shape()[1] - 4, 0), places = output.shape()[2];
    check_classes(classes);
    const auto line = [&](int64_t index) { return output.values<float>().subspan(index * places, places); };
    std::vector<Finding> best(places, {.score = threshold});
    for (int64_t id = 0; id < classes; ++id) {
      checkpoint(places);
      const std::span<const float> scores = line(4 + id);
      for (int64_t i = 0; i < places; ++i) {
        if (scores[i] > best[i].score) best[i] = {id, scores[i]};
      }
    }
    std::vector<Finding> findings;
    for (int64_t i = 0; i < places; ++i) {
      if (best[i].score == threshold) continue;
      findings.push_back({best[i].class_id, best[i].score, around(line(0)[i], line(1)[i], line(2)[i], line(3)[i])});
    }
    return findings;
  }

  // Reads [1, boxes, 6] from a graph that needs no suppression: each box's edges, its score and its class.
  std::vector<Finding> finished(const Tensor& output, float threshold) const {
    std::vector<Finding> findings;
    for (std::span rest = output.values<float>(); !rest.empty(); rest = rest.subspan(kFinishedWidth)) {
      if (!(rest[4] > threshold)) continue;
      if (!(rest[5] >= 0 && rest[5] < INT32_MAX)) fail(ErrorCode::kInvalidModel, "{} is not a class", rest[5]);
      findings.push_back({static_cast<int64_t>(rest[5]), rest[4], {rest[0], rest[1], rest[2], rest[3]}});
    }
    return findings;
  }

  // Keeps each box unless it overlaps a better one of its class by more than `iou`.
  static std::vector<Finding> suppress(std::vector<Finding> proposed, float iou) {
    sort_best_first(proposed);
    std::vector<Finding> kept;
    for (const Finding& next : proposed) {
      checkpoint(std::ssize(kept));
      const auto hides = [&](const Finding& better) {
        return better.class_id == next.class_id && intersection_over_union(better.box, next.box) > iou;
      };
      if (std::ranges::none_of(kept, hides)) kept.push_back(next);
      if (kept.size() == kMostFindings) break;
    }
    return kept;
  }

  static Box clipped(Box box, Size photo) {
    for (size_t edge = 0; edge < box.size(); ++edge) {
      box[edge] = std::clamp<float>(box[edge], 0, edge % 2 == 0 ? photo.width : photo.height);
    }
    return box;
  }

  const GraphOutput output_;
};

TaskPtr recognise_detr(const Candidate& model) {
  // DETR's descendants have the same outputs, but no class for "none".
  const std::string_view type = model.config["model_type"].text("");
  const auto logits = GraphOutput::find(model, {"logits"}, 3), boxes = GraphOutput::find(model, {"pred_boxes"}, 3);
  const bool is_detr = logits && boxes && (type == "detr" || type == "table-transformer");
  return is_detr ? std::make_unique<Detr>(model, *logits, *boxes) : nullptr;
}

TaskPtr recognise_yolo(const Candidate& model) {
  if (model.graph.outputs.size() != 1) return nullptr;
  const Port& only = model.graph.outputs.front();
  const std::optional<GraphOutput> output = GraphOutput::find(model, {only.name}, 3);
  if (!output) return nullptr;
  // Without Ultralytics' metadata, the user must give the labels, and they must fit the output.
  const int64_t classes = std::ssize(model.settings.labels);
  const bool is_yolo = is_from_ultralytics(model.graph)
                           ? is_yolo_detector(model.graph)
                           : classes > 0 && only.shape && (*only.shape)[1].size == 4 + classes;
  return is_yolo ? std::make_unique<Yolo>(model, *output) : nullptr;
}

}  // namespace

TaskPtr recognise_detection(const Candidate& model) {
  if (!takes_a_photo(model)) return nullptr;
  TaskPtr task = recognise_detr(model);
  return task ? std::move(task) : recognise_yolo(model);
}

}  // namespace cameo::tasks
