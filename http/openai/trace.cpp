#include "http/openai/trace.hpp"

#include <fmt/core.h>

namespace troupe {
namespace {

/// The choices' tracks follow it.
constexpr int request_track = 1;

std::string_view name_of(activity what) {
  switch (what) {
    case activity::queue:
      return "queue";
    case activity::reading:
      return "prompt";
    case activity::tokens:
      return "tokens";
    case activity::preempted:
      return "preempted";
    case activity::resumed:
      return "resumed";
    case activity::unread:
      return "unread";
    case activity::rest:
      break;
  }
  return "rest";
}

std::int64_t microseconds(duration time) {
  return std::chrono::floor<std::chrono::microseconds>(time).count();
}

/// Leaves the event open.
void begin_event(json_writer& writer, std::string_view phase, std::string_view name, int track) {
  writer.begin_object().key("name").text(name).key("ph").text(phase);
  writer.key("pid").integer(1).key("tid").integer(track);
}

void write_track_name(json_writer& writer, int track, std::string_view name) {
  begin_event(writer, "M", "thread_name", track);
  writer.key("args").begin_object().key("name").text(name).end_object().end_object();
}

void write_span(json_writer& writer, int track, std::string_view name, const timeline_span& span,
                int prompt_tokens = 0) {
  begin_event(writer, "X", name, track);
  writer.key("ts").integer(microseconds(span.begin));
  writer.key("dur").integer(microseconds(span.end) - microseconds(span.begin));
  writer.key("args").begin_object();
  if (span.tokens > 0) {
    writer.key("tokens").integer(span.tokens);
  }
  if (span.what == activity::reading) {
    writer.key("prompt_tokens").integer(prompt_tokens);
    writer.key("cached_tokens").integer(span.cached_tokens);
  }
  if (span.what == activity::resumed || span.recomputed_tokens > 0) {
    writer.key("recomputed_tokens").integer(span.recomputed_tokens);
  }
  writer.end_object().end_object();
}

}  // namespace

void write_trace(json_writer& writer, const stream_summary& summary) {
  if (!summary.trace) {
    return;
  }
  const timeline& trace = *summary.trace;
  writer.key("trace").begin_object().key("traceEvents").begin_array();
  write_track_name(writer, request_track, "request");
  write_span(writer, request_track, "request", {.end = summary.timings.total});
  write_span(writer, request_track, "encode", {.end = trace.encoded});
  for (int index = 0; const timeline_track& track : trace.tracks) {
    const int id = request_track + 1 + index;
    write_track_name(writer, id,
                     fmt::format("{} {}", trace.has_beams ? "beam" : "choice", index++));
    for (const timeline_span& span : track.spans) {
      write_span(writer, id, name_of(span.what), span, track.prompt_tokens);
    }
  }
  writer.end_array().key("displayTimeUnit").text("ms").end_object();
}

}  // namespace troupe
