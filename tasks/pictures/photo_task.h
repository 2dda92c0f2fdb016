#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tasks/pictures/picture_input.h"
#include "tasks/recognise.h"

namespace cameo::tasks {

// A Finding is one answer about a photo.
struct Finding {
  int64_t class_id = 0;
  float score = 0;
  std::array<float, 4> box = {};  // These are the left, top, right and bottom edges, in the upright photo's pixels.
};

// A PhotoTask runs the model once for each photo, and lists the findings of all of them.
class PhotoTask : public Task {
 public:
  static constexpr int64_t kMaxPhotos = 64;

 protected:
  using Reader = std::function<std::vector<Finding>(std::span<const Tensor> outputs, const Framing& framing)>;

  // `info` has the task's name, and the outputs of the graph that it wants. A class that `labels` lacks gets a number.
  PhotoTask(const Candidate& model, TaskInfo info, std::vector<std::string> labels, bool has_boxes);

  // Checks a request's parameters, and returns what reads the outputs of each of its runs, best finding first.
  virtual Reader reader_for(const Parameters& parameters) const = 0;

  // Throws if there are labels, but not one for each class.
  void check_classes(int64_t classes) const;

 private:
  class PhotoJob;
  std::unique_ptr<Job> prepare(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const final;

  const PictureInput pixels_;
  std::optional<Port> mask_;
  const std::vector<std::string> labels_;
  const bool has_boxes_;
};

// Returns whether all that the graph needs is one picture, and perhaps DETR's mask for it.
bool takes_a_photo(const Candidate& model);

// Returns the labels that the user gave, or else those in the model's metadata or config.json, if it has any.
std::vector<std::string> photo_labels(const Candidate& model);

}  // namespace cameo::tasks
