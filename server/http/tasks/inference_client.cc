#include <algorithm>
#include <map>
#include <numeric>

#include "server/http/tasks/calls.h"
#include "server/http/tasks/task_routes.h"
#include "tasks/speech/transcript.h"
#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

TaskCall read_similarity(JsonView inputs) {
  std::vector<JsonView> texts = one_or_many(inputs["sentences"]);
  texts.push_back(inputs["source_sentence"]);
  return {{text_input("text", texts)}, {{"normalize", true}}, [](const Answers& answers, JsonWriter& json) {
            const size_t last = answers.rows("embedding") - 1;
            const std::span<const float> source = answers.row("embedding", last);
            json.array(last, [&](size_t i) {
              json.number(std::inner_product(source.begin(), source.end(), answers.row("embedding", i).begin(), 0.f));
            });
          }};
}

TaskCall read_embedding(JsonView body, const TaskInfo& /*task*/) {
  return body["inputs"].is_object() ? read_similarity(body["inputs"]) : embedding_call(body["inputs"]);
}

// An input is a text, or an object with "text" and "text_pair".
TaskCall read_classification(JsonView body, const TaskInfo& task) {
  std::vector<JsonView> texts, pairs;
  for (const JsonView input : one_or_many(body["inputs"])) {
    texts.push_back(input.is_object() ? input["text"] : input);
    if (input.is_object() && input["text_pair"]) pairs.push_back(input["text_pair"]);
  }
  return classification_call(task, texts, pairs, read_limit(body["parameters"]["top_k"]), true);
}

TaskCall read_reranking(JsonView body, const TaskInfo& task) {
  return body["query"] ? read_tei_rerank(body, task) : read_classification(body, task);
}

// Writes the spans of one row as objects, each of which starts with what write_own(index) writes. If `unwraps`, a lone
// span is not put in a list.
void write_spans(const Answers& answers, int64_t row, bool unwraps, JsonWriter& json,
                 const std::function<void(size_t)>& write_own) {
  const std::span<const int64_t> rows = answers.column<int64_t>("row");
  const auto own = std::ranges::equal_range(rows, row);
  const auto write_span = [&](size_t position) {
    const size_t i = own.begin() - rows.begin() + position;
    json.object([&] {
      write_own(i);
      json.key("score").number(answers.column<float>("score")[i]);
      json.key("start").Int64(answers.column<int64_t>("start")[i]);
      json.key("end").Int64(answers.column<int64_t>("end")[i]);
    });
  };
  unwraps&& own.size() == 1 ? write_span(0) : json.array(own.size(), write_span);
}

TaskCall read_entities(JsonView body, const TaskInfo& /*task*/) {
  TaskCall call{{text_input("text", one_or_many(body["inputs"]))}};
  call.write = [texts = call.inputs[0].tensor.size(), is_batch = body["inputs"].is_list(),
                are_grouped = body["parameters"]["aggregation_strategy"].text("") != "none"](const Answers& answers,
                                                                                             JsonWriter& json) {
    const auto write_row = [&](int64_t row) {
      write_spans(answers, row, false, json, [&](size_t i) {
        json.member(are_grouped ? "entity_group" : "entity", answers.column<std::string>("entity")[i]);
        json.member("word", answers.column<std::string>("word")[i]);
        if (!are_grouped) json.key("index").Int64(answers.column<int64_t>("index")[i]);
      });
    };
    is_batch ? json.array(texts, write_row) : write_row(0);
  };
  return call;
}

TaskCall read_questions(JsonView body, const TaskInfo& /*task*/) {
  std::vector<JsonView> questions, contexts;
  for (const JsonView input : one_or_many(body["inputs"])) {
    questions.push_back(input["question"]);
    contexts.push_back(input["context"]);
  }
  TaskCall call{{text_input("question", questions), text_input("context", contexts)}};
  call.write = [count = questions.size(), is_batch = body["inputs"].is_list()](const Answers& answers,
                                                                               JsonWriter& json) {
    const auto write_row = [&](int64_t row) {
      write_spans(answers, row, true, json,
                  [&](size_t i) { json.member("answer", answers.column<std::string>("answer")[i]); });
    };
    is_batch ? json.array(count, write_row) : write_row(0);
  };
  return call;
}

}  // namespace

TaskCall read_inference_client_call(JsonView body, const TaskInfo& task) {
  static const std::map<std::string_view, ReadCall> kReaders = {{tasks::kSpeechRecognition, read_speech_call},
                                                                {"embedding", read_embedding},
                                                                {"image-classification", read_photo_call},
                                                                {"object-detection", read_photo_call},
                                                                {"table", read_table_call},
                                                                {"question-answering", read_questions},
                                                                {"reranking", read_reranking},
                                                                {"text-classification", read_classification},
                                                                {"token-classification", read_entities}};
  const auto reader = kReaders.find(task.name);
  if (reader == kReaders.end()) reject("this route does not serve {}; use the inference protocol", task.name);
  if (body["parameters"]["candidate_labels"]) reject("cameo does not implement zero-shot classification");

  TaskCall call = reader->second(body, task);
  add_parameters(body["parameters"], call.parameters);
  add_parameters(body, call.parameters, {"dimensions", "normalize", "prompt_name", "truncate", "truncation_direction"});
  // This is the name that transformers' pipelines have for it.
  if (body["parameters"]["truncation"].flag(false)) call.parameters.add("truncate", true);
  return call;
}

void add_inference_client_routes(std::vector<Route>& routes) {
  for (const char* path : {"/models/:name", "/models/:name/:rest"}) {
    routes.push_back(task_route(path, {}, read_inference_client_call));
  }
}

}  // namespace cameo::server
