#include "tasks/pictures/photo_task.h"

#include <algorithm>
#include <cmath>

#include "tasks/file_input.h"
#include "tasks/folders/labels.h"
#include "tasks/text/text_input.h"
#include "tasks/text/text_model.h"

namespace cameo::tasks {
namespace {

constexpr std::string_view kMask = "pixel_mask";

bool is_pixels(const Port& input) { return !input.has_default && input.name != kMask; }

PictureInput pixels_of(const Candidate& model) {
  model.files.has("preprocessor_config.json");  // A server reloads the model when a file that it looked for changes.
  return {*std::ranges::find_if(model.graph.inputs, is_pixels), model.graph, model.graph_path,
          PictureOptions(model.settings.pictures)};
}

// No photo is padded, so the mask keeps every pixel. Some exports fix its size, and scale it themselves.
Tensor mask_for(const Port& mask, Size picture) {
  std::vector<int64_t> shape = {1, picture.height, picture.width};
  for (size_t axis = 1; axis < shape.size() && mask.shape && mask.shape->size() == shape.size(); ++axis) {
    if (const int64_t size = (*mask.shape)[axis].size; size >= 0) shape[axis] = size;
  }
  Tensor ones(DType::kUint8, shape);
  std::ranges::fill(ones.values<uint8_t>(), 1);
  return ones.cast(mask.dtype);
}

}  // namespace

class PhotoTask::PhotoJob : public Job {
 public:
  PhotoJob(const PhotoTask& task, Reader reader, size_t most) : task_(task), reader_(std::move(reader)), most_(most) {}

  void add(std::string_view file) {
    const auto [pixels, framing] = task_.pixels_.prepare(file);
    runs.push_back({{task_.pixels_.port().name, pixels}});
    if (task_.mask_) runs.back().push_back({task_.mask_->name, mask_for(*task_.mask_, framing.placement.window)});
    framings_.push_back(framing);
    findings_.resize(++rows);
  }

  void read(size_t run, std::span<const Tensor> outputs) override {
    findings_[run] = reader_(outputs, framings_[run]);
    findings_[run].resize(std::min(findings_[run].size(), most_));
  }

  std::vector<Tensor> finish() override {
    std::vector<std::string> labels;
    std::vector<float> scores, boxes;
    std::vector<int64_t> classes, photos;
    for (int64_t row = 0; row < rows; ++row) {
      for (const auto& [id, score, box] : findings_[row]) {
        const bool is_named = id < std::ssize(task_.labels_) && !task_.labels_[id].empty();
        labels.push_back(is_named ? task_.labels_[id] : fmt::format("LABEL_{}", id));
        scores.push_back(score);
        boxes.insert(boxes.end(), box.begin(), box.end());
        classes.push_back(id);
        photos.push_back(row);
      }
    }
    const int64_t count = std::ssize(labels);
    std::vector outputs = {Tensor::of({count}, labels), Tensor::of({count}, scores), Tensor::of({count}, classes),
                           Tensor::of({count}, photos)};
    if (task_.has_boxes_) outputs.insert(outputs.begin() + 2, Tensor::of({count, 4}, boxes));
    return outputs;
  }

 private:
  const PhotoTask& task_;
  const Reader reader_;
  const size_t most_;
  std::vector<Framing> framings_;
  std::vector<std::vector<Finding>> findings_;
};

PhotoTask::PhotoTask(const Candidate& model, TaskInfo info, std::vector<std::string> labels, bool has_boxes)
    : pixels_(pixels_of(model)), labels_(std::move(labels)), has_boxes_(has_boxes) {
  const auto mask = std::ranges::find(model.graph.inputs, kMask, &Port::name);
  if (mask != model.graph.inputs.end()) mask_ = *mask;

  info_ = std::move(info);
  info_.inputs = {port(std::string(kImage), DType::kString)};
  info_.outputs = {port("label", DType::kString), port("score", DType::kFloat32), port("class_id", DType::kInt64),
                   port("row", DType::kInt64)};
  if (!has_boxes) return;
  Port box = port("box", DType::kFloat32, {-1, 4});
  box.labels = {"xmin", "ymin", "xmax", "ymax"};
  info_.outputs.insert(info_.outputs.begin() + 2, std::move(box));
}

void PhotoTask::check_classes(int64_t classes) const {
  if (labels_.empty() || classes < 0 || classes == std::ssize(labels_)) return;
  fail(ErrorCode::kInvalidModel, "it has {} classes but {} labels; give one label for each class", classes,
       labels_.size());
}

std::unique_ptr<Job> PhotoTask::prepare(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const {
  const std::span<const std::string> files = inputs.front().tensor.values<std::string>();
  if (files.empty() || files.size() > kMaxPhotos) {
    reject("a request must have from 1 to {} photos, not {}", kMaxPhotos, files.size());
  }
  const uint64_t most = parameters.count("top_k").value_or(SIZE_MAX);
  if (most == 0) reject("top_k must be at least 1");
  auto job = std::make_unique<PhotoJob>(*this, reader_for(parameters), most);
  for_each_row(std::ssize(files), [&](int64_t row) { job->add(files[row]); });
  return job;
}

bool takes_a_photo(const Candidate& model) {
  const std::vector<Port>& inputs = model.graph.inputs;
  if (std::ranges::count_if(inputs, is_pixels) != 1) return false;
  const Port& pixels = *std::ranges::find_if(inputs, is_pixels);
  // Inputs of lower rank can hold a picture too, but more often hold something else, so there the user must say.
  const bool is_likely = (pixels.shape && pixels.shape->size() == 4) || !model.settings.pictures.empty();
  return is_likely && !attempt([&] { const PictureLayout layout(pixels, {}); });
}

std::vector<std::string> photo_labels(const Candidate& model) {
  if (!model.settings.labels.empty()) return model.settings.labels;
  if (std::vector<std::string> labels = labels_in_metadata(model.graph); !labels.empty()) return labels;
  return within(model.files.path("config.json"), [&] { return labels_in_config(model.config); });
}

}  // namespace cameo::tasks
