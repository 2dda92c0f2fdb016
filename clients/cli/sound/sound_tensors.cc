#include "clients/cli/sound/sound_tensors.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "tasks/folders/layout.h"
#include "tasks/folders/model_files.h"
#include "tasks/sound/sound_reader.h"
#include "tasks/speech/spectrogram.h"
#include "tasks/support/port.h"
#include "tasks/support/text.h"

namespace cameo::cli {
namespace {

using tasks::SoundFile;
using tasks::SoundReader;
using tasks::Spectrogram;

constexpr std::string_view kPreprocessor = "preprocessor_config.json";
constexpr int64_t kMaxChannels = 8;

tasks::ModelFiles files_around(const std::string& graph) {
  return {graph.empty() ? "" : tasks::location_of(graph).folder, {}};
}

std::optional<int64_t> declared_rate(const SoundModel& model) {
  for (const auto& [key, value] : model.info.metadata) {
    if (key == "sample_rate" || key == "sampling_rate") return parse_count(value);
  }
  const auto rate_in = [](JsonView json) {
    const JsonView rate = json["sampling_rate"] ? json["sampling_rate"] : json["audio"]["sample_rate"];
    return rate ? std::optional(rate.integer()) : std::nullopt;
  };
  // Piper's voices keep their settings in a file that is named after the graph.
  const std::string voice = std::filesystem::path(model.path).filename().string() + ".json";
  for (const std::string_view name : {std::string_view(voice), kPreprocessor, std::string_view("config.json")}) {
    if (const std::optional<int64_t> rate = files_around(model.path).read(name, rate_in)) return rate;
  }
  return std::nullopt;
}

Tensor whisper_features(std::string_view file, JsonView preprocessor) {
  const Spectrogram spectrogram(file, Spectrogram::filters_for(preprocessor));
  if (spectrogram.frames() > Spectrogram::kWindowFrames) {
    throw bad_input("it lasts {:.1f} seconds, but this graph takes 30; to transcribe it, give the model's folder",
                    spectrogram.seconds());
  }
  return spectrogram.window(0);
}

// Returns a row for each channel. One channel is the average of all that the file has.
Tensor read_samples(std::string_view file, int rate, int64_t channels) {
  SoundReader sound(file, rate, channels == 1 ? SoundReader::Channels::kAveraged : SoundReader::Channels::kKept);
  if (sound.channels() != channels) {
    throw bad_input("the input takes {} channels, but the sound has {}", channels, sound.channels());
  }
  // A sound that will not fit is best refused before it is decoded. Its samples are held twice for a moment.
  static_cast<void>(MemoryReservation(2 * sound.declared_frames().value_or(0) * channels * sizeof(float)));
  std::vector<Tensor> pieces;
  int64_t frames = 0;
  for (std::span<const float> more; !(more = sound.read()).empty(); frames += std::ssize(more) / channels) {
    pieces.push_back(Tensor::of<float>({std::ssize(more)}, {more.begin(), more.end()}));
  }
  Tensor rows(DType::kFloat32, {channels, frames});
  const std::span<float> samples = rows.values<float>();
  for (int64_t i = 0; const Tensor& piece : pieces) {
    for (const float sample : piece.values<float>()) {
      samples[i % channels * frames + i / channels] = sample;
      ++i;
    }
  }
  return rows;
}

// Gives the samples a mean of 0 and a variance of 1, as Wav2Vec2FeatureExtractor does.
void standardize(std::span<float> samples) {
  constexpr double kEpsilon = 1e-7;
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const float sample : samples) squares += (sample - mean) * (sample - mean);
  const double deviation = std::sqrt(squares / count + kEpsilon);
  for (float& sample : samples) sample = static_cast<float>((sample - mean) / deviation);
}

// The samples lie along the last axis, and any channels along the one before it.
Tensor samples_for(const Port& port, std::string_view file, int rate) {
  const std::vector<Extent> axes = port.shape.value_or(std::vector<Extent>(2));
  const int64_t channels = axes.size() > 1 ? std::max<int64_t>(axes.end()[-2].size, 1) : 1;
  if (axes.empty() || axes.back().size == 1 || channels > kMaxChannels) {
    throw bad_input("input '{}' has shape {}, but sound needs [..., samples] or [..., channels, samples]", port.name,
                    describe_shape(port));
  }
  const Tensor rows = read_samples(file, rate, channels);
  std::vector<int64_t> shape(axes.size(), 1);
  if (channels > 1) shape.end()[-2] = channels;
  shape.back() = rows.shape().back();
  if (axes.back().size >= 0 && axes.back().size != shape.back()) {
    throw bad_input("it has {} samples at {} Hz, but input '{}' takes {}", shape.back(), rate, port.name,
                    axes.back().size);
  }
  return rows.reshaped(shape);
}

}  // namespace

bool is_sound(std::string_view extension) {
  constexpr std::string_view kExtensions[] = {".aac", ".aif", ".aiff", ".flac", ".m4a", ".mkv",  ".mov", ".mp3",
                                              ".mp4", ".oga", ".ogg",  ".opus", ".wav", ".webm", ".wma"};
  return std::ranges::count(kExtensions, extension) > 0;
}

int SoundModel::sample_rate() const {
  const std::optional<int64_t> rate = given_rate ? *given_rate : declared_rate(*this);
  if (!rate) throw bad_input("the model does not say what rate its sound has; give it, as in --sample-rate 16000");
  if (*rate < SoundFile::kLowestRate || *rate > SoundFile::kHighestRate) {
    throw bad_input("the model's sample rate is {} Hz, but must be from {} to {}", *rate, SoundFile::kLowestRate,
                    SoundFile::kHighestRate);
  }
  return static_cast<int>(*rate);
}

Tensor read_sound(std::string_view file, const Port& port, const SoundModel& model) {
  if (!is_float(port.dtype))
    throw bad_input("sound needs an input of floats, and the model has none named '{}'", port.name);
  const JsonFile preprocessor = files_around(model.path).json(kPreprocessor);
  const std::string_view extractor = preprocessor["feature_extractor_type"].text("");
  if (extractor == "WhisperFeatureExtractor") return whisper_features(file, preprocessor).cast(port.dtype);
  const bool is_wav2vec2 =
      extractor == "Wav2Vec2FeatureExtractor" || (extractor.empty() && preprocessor["do_normalize"]);
  if (!extractor.empty() && !is_wav2vec2) {
    throw bad_input("the model takes the features of {}, which cameo cannot make; save them as .npy", extractor);
  }
  Tensor samples = samples_for(port, file, model.sample_rate());
  if (is_wav2vec2 && preprocessor["do_normalize"].flag(true)) standardize(samples.values<float>());
  return samples.cast(port.dtype);
}

OutputOptions with_sample_rate(OutputOptions options, const SoundModel& model) {
  if (extension_of(options.path) == ".wav") options.sample_rate = model.sample_rate();
  return options;
}

std::string as_wav(const std::vector<Port>& ports, const std::vector<Tensor>& values, int sample_rate) {
  if (sample_rate == 0) throw bad_input("these answers are not sound; save them in another format");
  const auto found = std::ranges::find_if(values, [](const Tensor& value) { return is_float(value.dtype()); });
  if (found == values.end()) throw bad_input("the model has no output of floats to save as sound");
  const std::string& name = ports[found - values.begin()].name;
  std::vector<int64_t> shape = found->shape();
  std::erase(shape, 1);
  const int64_t channels = shape.size() == 2 ? std::ranges::min(shape) : 1;
  if (shape.size() > 2 || channels < 1 || channels > kMaxChannels) {
    throw bad_input("output '{}' has shape {}, which is not that of one sound with up to {} channels", name,
                    to_string(found->shape()), kMaxChannels);
  }

  const Tensor floats = found->cast(DType::kFloat32);
  const std::span<const float> samples = floats.values<float>();
  if (std::ranges::any_of(samples, [](float x) { return std::isnan(x); })) throw bad_input("output '{}' has NaN", name);
  if (const auto loud = std::ranges::count_if(samples, [](float x) { return std::abs(x) > 1; }); loud > 0) {
    print_to_stderr("note", fmt::format("clipped {} samples of output '{}' that are beyond -1 and 1", loud, name));
  }
  if (channels == 1 || shape[0] != channels) return tasks::encode_wav(samples, static_cast<int>(channels), sample_rate);
  std::vector<float> frames(samples.size());
  for (size_t i = 0; i < frames.size(); ++i) frames[i] = samples[i % channels * shape[1] + i / channels];
  return tasks::encode_wav(frames, static_cast<int>(channels), sample_rate);
}

}  // namespace cameo::cli
