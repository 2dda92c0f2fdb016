// This file has the calls that InferenceClient, or curl, makes with photos and tables.

#include <algorithm>

#include "server/http/tasks/calls.h"
#include "tasks/file_input.h"
#include "tasks/support/errors.h"
#include "tasks/tables/table_reader.h"
#include "tasks/tables/table_task.h"

namespace cameo::server {
namespace {

// As in transformers, a box is in whole pixels.
void write_box(std::span<const float> edges, const std::vector<std::string>& names, JsonWriter& json) {
  constexpr float kFar = 1e9;
  json.key("box").object([&] {
    for (size_t i = 0; i < edges.size(); ++i) {
      json.key(names[i].c_str()).Int(static_cast<int>(std::clamp(edges[i], -kFar, kFar)));
    }
  });
}

void write_cell(JsonView value, JsonWriter& json) {
  if (!value) {
    json.Null();
  } else if (value.is_text()) {
    json.string(value.text());
  } else if (value.is_flag()) {
    json.Bool(value.flag());
  } else {
    value.is_integer() ? void(json.Int64(value.integer())) : json.number(value.number());
  }
}

// The task takes a file, so records that arrive inside the body become one.
NamedTensor table_of(const std::vector<JsonView>& records) {
  JsonWriter json;
  json.array(records.size(), [&](size_t i) {
    json.object([&] {
      for (const JsonView value : records[i].members()) {
        json.string(value.key());
        write_cell(value, json);
      }
    });
  });
  return tasks::one_file(tasks::kTable, json.take());
}

}  // namespace

TaskCall read_photo_call(JsonView body, const TaskInfo& task) {
  TaskCall call{file_inputs(body, task)};
  call.write = [photos = body["inputs"].is_list() ? std::ssize(body["inputs"].list()) : 0,
                has_boxes = task.name == "object-detection"](const Answers& answers, JsonWriter& json) {
    const std::span<const int64_t> rows = answers.column<int64_t>("row");
    const auto write_photo = [&](int64_t row) {
      const auto own = std::ranges::equal_range(rows, row);
      json.array(own.size(), [&](size_t position) {
        const size_t i = own.begin() - rows.begin() + position;
        json.object([&] {
          json.member("label", answers.column<std::string>("label")[i]);
          json.key("score").number(answers.column<float>("score")[i]);
          if (has_boxes) write_box(answers.row("box", i), *answers.output("box").labels, json);
        });
      });
    };
    photos > 0 ? json.array(photos, write_photo) : write_photo(0);
  };
  return call;
}

TaskCall read_table_call(JsonView body, const TaskInfo& task) {
  const bool has_records = body && !body["inputs"].is_text();
  TaskCall call{has_records ? std::vector{table_of(one_or_many(body["inputs"]))} : file_inputs(body, task)};
  Parameters parameters;
  add_parameters(body["parameters"], parameters);
  call.write = [keep = tables::TableOptions(parameters).keep](const Answers& answers, JsonWriter& json) {
    tables::RowWriter writer(tables::RowFormat::kJson);
    std::string records = writer.write(tables::columns_of(answers.all(), keep));
    records += writer.end();
    json.RawValue(records.data(), records.size(), rapidjson::kArrayType);
  };
  return call;
}

}  // namespace cameo::server
