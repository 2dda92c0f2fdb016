#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tasks/pictures/model_preprocessing.h"
#include "tasks/pictures/picture_layout.h"
#include "tasks/pictures/picture_options.h"

namespace cameo {

// Says where a photo lies in the picture that the model sees.
struct Framing {
  Size photo;  // This is the size of the upright photo.
  Placement placement;
};

struct PreparedPhoto {
  Tensor tensor;
  Framing framing;
};

// Prepares photos for one input, as the user says, and otherwise as the model says. It never guesses: if neither says,
// it throws an error that lists the choices.
class PictureInput {
 public:
  // `model_path` is empty for a model on a server. `dimensions` gives sizes to the port's open axes, by name.
  PictureInput(Port port, const ModelInfo& info, const std::string& model_path, PictureOptions options,
               const std::map<std::string, int64_t>& dimensions = {});

  const Port& port() const { return port_; }

  // Names the model's own settings, if any of them are in use.
  std::string source() const { return options_.resize && options_.normalizes() ? "" : said_.source; }

  // Takes the bytes of a JPEG, PNG or WebP file.
  PreparedPhoto prepare(std::string_view file) const;

 private:
  Preprocessing steps_for(Size photo) const;

  const Port port_;
  const PictureOptions options_;
  const PictureLayout layout_;
  const ModelPreprocessing said_;
  const bool has_dimensions_;
};

}  // namespace cameo
