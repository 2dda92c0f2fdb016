#include "tasks/speech/transcript.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <cmath>

#include "tasks/support/json_view.h"

namespace cameo::tasks {
namespace {

std::string clock_time(JsonView seconds, char decimal_mark) {
  const int64_t ms = std::llround(seconds.number() * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60, decimal_mark,
                     ms % 1000);
}

std::string times_of(JsonView segment, char decimal_mark) {
  return clock_time(segment["start"], decimal_mark) + " --> " + clock_time(segment["end"], decimal_mark);
}

// An empty line would end the cue.
std::string one_line(JsonView segment) {
  const std::string text(segment["text"].text());
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), " ");
}

}  // namespace

std::string to_json(std::span<const Segment> segments) {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer json(buffer);
  const auto key = [&](const char* name) -> auto& {
    json.Key(name);
    return json;
  };
  json.SetMaxDecimalPlaces(6);
  json.StartArray();
  for (int64_t id = 0; const Segment& segment : segments) {
    json.StartObject();
    key("id").Int64(id++);
    key("seek").Int64(segment.seek);
    key("start").Double(segment.start);
    key("end").Double(segment.end);
    key("text").String(segment.text.data(), segment.text.size());
    key("tokens").StartArray();
    for (const int32_t token : segment.tokens) json.Int(token);
    json.EndArray();
    key("temperature").Double(segment.temperature);
    key("avg_logprob").Double(segment.avg_logprob);
    key("compression_ratio").Double(segment.compression_ratio);
    key("no_speech_prob").Double(segment.no_speech_prob);
    json.EndObject();
  }
  json.EndArray();
  return {buffer.GetString(), buffer.GetSize()};
}

std::string srt_from(std::string_view segments_json) {
  const JsonFile segments(segments_json);
  std::string srt;
  for (int64_t number = 1; const JsonView segment : segments.list()) {
    // The format has no escapes. Players would read an arrow as times, and these brackets as styles.
    const std::string text = absl::StrReplaceAll(one_line(segment), {{"-->", "→"}, {"<", "‹"}, {"{\\", "{ \\"}});
    srt += fmt::format("{}\n{}\n{}\n\n", number++, times_of(segment, ','), text);
  }
  return srt;
}

std::string vtt_from(std::string_view segments_json) {
  const JsonFile segments(segments_json);
  std::string vtt = "WEBVTT\n\n";
  for (const JsonView segment : segments.list()) {
    const std::string text = absl::StrReplaceAll(one_line(segment), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
    vtt += fmt::format("{}\n{}\n\n", times_of(segment, '.'), text);
  }
  return vtt;
}

}  // namespace cameo::tasks
