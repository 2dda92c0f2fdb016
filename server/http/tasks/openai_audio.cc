// This file has OpenAI's routes for speech, which take a form with a sound file in it.

#include <algorithm>

#include "server/http/multipart.h"
#include "server/http/tasks/generation_call.h"
#include "server/http/tasks/task_call.h"
#include "server/http/tasks/task_routes.h"
#include "tasks/file_input.h"
#include "tasks/speech/languages.h"
#include "tasks/speech/transcript.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

constexpr std::string_view kFormats[] = {"json", "text", "srt", "verbose_json", "vtt"};

// Many clients can ask for no other model than this one of OpenAI's.
constexpr std::string_view kUsualName = "whisper-1";

// Its views refer to the request's body, which the exchange keeps alive.
class SpeechRequest {
 public:
  explicit SpeechRequest(const HttpRequest& request)
      : fields_(parse_form(request.header("Content-Type").value_or(""), request.body.bytes())) {
    const auto files = std::ranges::count(fields_, "file", &FormField::name);
    if (files != 1) reject("the form must have one 'file', but has {}", files);
    if (std::ranges::count(kFormats, format()) == 0) {
      reject("'response_format' must be json, text, srt, verbose_json or vtt");
    }
    if (is_streamed() && has_times()) reject("only the formats json and text can be streamed");
    for (const auto& [name, value] : fields_) {
      if (name.starts_with("timestamp_granularities") && value != "segment") {
        reject("cameo gives the times of segments only, so 'timestamp_granularities' must be 'segment'");
      }
      if (name.starts_with("include")) reject("cameo does not implement 'include'");
    }
  }

  // An empty field counts as absent.
  std::string_view operator[](std::string_view name) const {
    const auto found = std::ranges::find(fields_, name, &FormField::name);
    return found == fields_.end() ? "" : found->value;
  }

  std::string_view format() const { return (*this)["response_format"].empty() ? "json" : (*this)["response_format"]; }
  bool has_times() const { return format() != "json" && format() != "text"; }
  bool is_streamed() const { return equal_without_case((*this)["stream"], "true"); }

  Parameters parameters() const {
    Parameters parameters;
    if (has_times()) parameters.add("return_timestamps", true);
    const auto pass_on = [&](const char* name) {
      if (!(*this)[name].empty()) parameters.add(name, std::string((*this)[name]));
    };
    for (const char* name : {"language", "prompt", "temperature"}) pass_on(name);
    for (const auto& [name, harmless] : tasks::kSettingsThatSpeechLacks) pass_on(name);
    return parameters;
  }

 private:
  std::vector<FormField> fields_;
};

class TranscriptForm : public ReplyForm {
 public:
  TranscriptForm(std::string_view format, std::string_view task) : format_(format), task_(task) {}

  HttpResponse whole(const Inference& inference) override {
    if (format_ == "text") return as_text("text/plain", output(inference, "text") + "\n");
    if (format_ == "srt") return as_text("text/plain", tasks::srt_from(output(inference, "segments")));
    if (format_ == "vtt") return as_text("text/vtt", tasks::vtt_from(output(inference, "segments")));
    return ReplyForm::whole(inference);
  }

  void write_whole(const Inference& inference, JsonWriter& json) override {
    json.object([&] {
      json.member("text", output(inference, "text"));
      if (format_ != "verbose_json") return;
      json.member("task", task_);
      json.member("language", task_ == "translate" ? "english" : tasks::language_name(output(inference, "language")));
      json.key("duration").number(Answers(inference).column<double>("duration")[0]);
      const std::string& segments = output(inference, "segments");
      json.key("segments").RawValue(segments.data(), segments.size(), rapidjson::kArrayType);
    });
  }

  std::string events_for(const Inference& /*inference*/, const tasks::Completion& part) override {
    return event_of([&](JsonWriter& json) {
      json.member("type", "transcript.text.delta");
      json.member("delta", part.text);
    });
  }

  std::string last_events(const Inference& inference) override {
    return event_of([&](JsonWriter& json) {
      json.member("type", "transcript.text.done");
      json.member("text", output(inference, "text"));
    });
  }

 private:
  static const std::string& output(const Inference& inference, std::string_view name) {
    return Answers(inference).column<std::string>(name)[0];
  }

  static HttpResponse as_text(const std::string& type, std::string text) {
    HttpResponse response = HttpResponse::json(std::move(text));
    response.headers = {{"Content-Type", type + "; charset=utf-8"}, {"X-Content-Type-Options", "nosniff"}};
    return response;
  }

  const std::string format_;
  const std::string_view task_;
};

void serve(const Exchange& exchange, std::string_view task) {
  const SpeechRequest request(*exchange.request);
  std::string name(request["model"]);
  if (name == kUsualName && !exchange.service.repository().has_source(name)) name.clear();
  const auto send = [request, task](const Exchange& same, const Servable& model) {
    const auto read = [&](Inference& inference) {
      inference.inputs = {tasks::one_file(tasks::kAudio, std::string(request["file"]))};
      Parameters parameters = request.parameters();
      parameters.add("task", std::string(task));
      return parameters;
    };
    generate_from(same, model, read, request.is_streamed(), std::make_shared<TranscriptForm>(request.format(), task));
  };
  with_model_named(exchange, name, {{tasks::kSpeechRecognition}}, send);
}

}  // namespace

void add_audio_routes(std::vector<Route>& routes, Refuse refuse) {
  const auto add = [&](const char* path, std::string_view task) {
    const auto serve_task = [task](const Exchange& exchange) { serve(exchange, task); };
    routes.push_back({"POST", path, Permission::kInfer, serve_task, true, refuse});
  };
  add("/v1/audio/transcriptions", "transcribe");
  add("/v1/audio/translations", "translate");
}

}  // namespace cameo::server
