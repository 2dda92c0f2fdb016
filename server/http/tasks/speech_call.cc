#include "server/http/tasks/calls.h"

namespace cameo::server {
namespace {

void write_chunks(std::string_view segments_json, JsonWriter& json) {
  const JsonFile file(segments_json);
  const std::vector<JsonView> segments = file.list();
  json.array(segments.size(), [&](size_t i) {
    json.object([&] {
      json.member("text", segments[i]["text"].text());
      json.key("timestamp").array(2, [&](size_t end) { json.number(segments[i][end ? "end" : "start"].number()); });
    });
  });
}

}  // namespace

TaskCall read_speech_call(JsonView body, const TaskInfo& task) {
  TaskCall call{file_inputs(body, task)};
  // InferenceClient and transformers' pipeline have names of their own for the settings of the decoder.
  for (const char* key : {"generation_parameters", "generate_kwargs"}) {
    add_parameters(body["parameters"][key], call.parameters);
  }
  call.write = [is_batch = body["inputs"].is_list(), has_chunks = body["parameters"]["return_timestamps"].flag(false)](
                   const Answers& answers, JsonWriter& json) {
    const auto write_row = [&](size_t row) {
      json.object([&] {
        json.member("text", answers.column<std::string>("text")[row]);
        if (has_chunks) write_chunks(answers.column<std::string>("segments")[row], json.key("chunks"));
      });
    };
    is_batch ? json.array(answers.rows("text"), write_row) : write_row(0);
  };
  return call;
}

}  // namespace cameo::server
