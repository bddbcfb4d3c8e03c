#pragma once

#include "engine/stream_event.hpp"
#include "http/json_writer.hpp"

namespace troupe {

/// Writes the member `trace`, in Chrome's trace event format, if the summary has a timeline.
void write_trace(json_writer& writer, const stream_summary& summary);

}  // namespace troupe
