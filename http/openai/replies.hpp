#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "http/openai/logprobs.hpp"
#include "http/wire_format.hpp"

namespace troupe {

/// What a chat or completion request says about the form of its reply.
struct reply_options {
  bool is_chat = false;
  std::string id;
  std::string model_name;
  std::int64_t created_unix_seconds = 0;
  bool logprobs = false;
  score_request scores;
  bool token_ids = false;
  token_speller speller;
  bool final_usage = false;       ///< A stream ends with a chunk that holds only the usage.
  bool continuous_usage = false;  ///< Each chunk holds its choice's usage so far.
  bool hides_reasoning = false;
};

// These two write the members of those names.
void write_usage(json_writer& writer, const token_usage& usage, bool is_final);
void write_timings(json_writer& writer, const stream_timings& timings);

std::shared_ptr<event_writer> make_event_writer(reply_options options);
std::shared_ptr<reply_collector> make_reply_collector(reply_options options);

}  // namespace troupe
