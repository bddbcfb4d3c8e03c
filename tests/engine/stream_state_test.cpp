#include "engine/stream_state.hpp"

#include <cmath>
#include <set>

#include "engine/prompt_encoding.hpp"
#include "engine/sequence_builder.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/letter_model.hpp"

using namespace troupe;
using namespace troupe::test;
using namespace std::chrono_literals;
using tokens = std::vector<token_id>;

namespace {

const served_model& model() {
  static const served_model shared = letter_model(1000);
  return shared;
}

time_point at(duration since_arrival) {
  return time_point(since_arrival);
}

sequence_id choice(int index) {
  return {stream_id{1}, index};
}

std::vector<sequence_spec> build(generation_request request) {
  if (request.prompts.empty()) {
    request.prompts = {"abc"};
  }
  return build_sequences(model(), request, stream_id{1}, 5).sequences;
}

stream_state open(const generation_request& request = {}) {
  stream_state stream(*model().tokenizer, request);
  const auto sequences = build(request);
  stream.assign(sequences);
  stream.begin_trace(sequences, at(1s));
  return stream;
}

choice_delta say(stream_state& stream, token_id token, finish_reason finish = finish_reason::none,
                 duration when = 0s, int index = 0) {
  const auto effects = stream.add_token({choice(index), {token}, finish}, at(when));
  REQUIRE(effects.events.size() == 1);
  return std::get<choice_delta>(effects.events[0]);
}

error_info failure_in(const stream_effects& effects) {
  REQUIRE(effects.events.size() == 1);
  return std::get<error_info>(effects.events[0]);
}

}  // namespace

TEST_CASE("a trace tells what held a choice up, also if a preemption overtakes a token") {
  stream_state stream = open({.wants_trace = true});
  stream.start({.sequence = choice(0), .cached_tokens = 1}, at(2s));
  say(stream, 1, finish_reason::none, 3s);
  stream.preempt({choice(0)}, at(4s));
  say(stream, 1, finish_reason::none, 4s);
  stream.start({.sequence = choice(0), .recomputed_tokens = 3}, at(9s));
  for (int count = 2; count < credit_window_tokens; ++count) {
    say(stream, 1, finish_reason::none, 10s);
  }
  stream.acknowledge(credit_window_tokens, at(15s));
  const auto trace = say(stream, 1, finish_reason::length, 16s).summary.value().trace;
  CHECK(trace->encoded == 1s);
  const std::vector<timeline_span>& spans = trace->tracks.at(0).spans;
  REQUIRE(spans.size() == 4 + credit_window_tokens);
  const auto is = [](const timeline_span& span, activity what, duration begin, duration end) {
    return span.what == what && span.begin == begin && span.end == end;
  };
  CHECK(is(spans[0], activity::queue, 1s, 2s));
  CHECK(is(spans[1], activity::reading, 2s, 3s));
  CHECK(spans[1].cached_tokens == 1);
  CHECK(is(spans[2], activity::tokens, 3s, 4s));
  CHECK(is(spans[3], activity::preempted, 4s, 9s));
  CHECK(is(spans[4], activity::resumed, 9s, 10s));
  CHECK(spans[4].recomputed_tokens == 3);
  CHECK(is(spans[spans.size() - 2], activity::unread, 10s, 15s));
  CHECK(is(spans.back(), activity::tokens, 15s, 16s));
}

TEST_CASE("a trace stays within its bound and loses no token") {
  constexpr int count = 20'000;
  for (const bool is_preempted : {false, true}) {
    timeline_recorder recorder(build({.choices_per_prompt = 4}), at(0s), at(0s));
    recorder.start({choice(0)}, at(0s));
    for (int token = 0; token < count; ++token) {
      if (is_preempted) {
        recorder.preempt(0, at(1s));
        recorder.start({choice(0)}, at(1s));
      }
      recorder.add_token(0, at(1s));
    }
    const std::vector<timeline_span> spans = recorder.finish().tracks.at(0).spans;
    CHECK(spans.size() <= timeline_recorder::most_spans / 4);
    CHECK((spans.back().what == activity::rest) == is_preempted);
    int total = 0;
    for (const timeline_span& span : spans) {
      total += span.tokens;
    }
    CHECK(total == count);
  }
}

TEST_CASE("a beam search fails if the model's alternatives are not numbers") {
  stream_state stream = open({.choices_per_prompt = 2, .searches_beams = true});
  const sampled_token token{1, 0, {{1, 0}, {2, -INFINITY}, {3, -INFINITY}}};
  const stream_effects effects = stream.add_token({choice(0), token}, at(1s));
  CHECK(failure_in(effects).kind == error_kind::internal);
  CHECK(effects.withdrawn.size() == 2);
}

TEST_CASE("a stream waits, runs, pauses and ends, and its timings say for how long") {
  stream_state stream = open();
  CHECK(stream.phase() == stream_phase::waiting);
  stream.start({.sequence = choice(0), .cached_tokens = 1}, at(2s));
  CHECK(stream.phase() == stream_phase::running);
  say(stream, 1, finish_reason::none, 3s);
  stream.preempt({choice(0)}, at(4s));
  CHECK(stream.phase() == stream_phase::paused);
  stream.start({.sequence = choice(0), .recomputed_tokens = 3}, at(9s));
  const auto [usage, timings, trace, loss] =
      say(stream, 2, finish_reason::length, 10s).summary.value();
  CHECK(stream.phase() == stream_phase::ended);
  CHECK_FALSE(trace);
  CHECK(usage.prompt_tokens == 3);
  CHECK(usage.completion_tokens == 2);
  CHECK(usage.cached_tokens == 1);
  CHECK(timings.queue == 2s);
  CHECK(timings.first_token == 3s);
  CHECK(timings.paused == 5s);
  CHECK(timings.total == 10s);
  CHECK(timings.preemptions == 1);
  CHECK(timings.recomputed_tokens == 3);
}

TEST_CASE("a stream ends exactly once") {
  stream_state stream = open({.timeout = 1s});
  const auto cancelled = stream.fail({error_kind::cancelled});
  CHECK(cancelled.withdrawn == std::vector{choice(0)});
  CHECK(failure_in(cancelled).kind == error_kind::cancelled);
  stream.start({choice(0)}, at(0s));
  CHECK(stream.accept().events.empty());
  CHECK(stream.add_token({choice(0), {1}}, at(0s)).events.empty());
  CHECK(stream.check_deadline(at(2s)).events.empty());
  CHECK(stream.fail({}).events.empty());
  CHECK(stream.phase() == stream_phase::ended);
}

TEST_CASE("deadlines count from arrival, and the first token lifts only its own") {
  const generation_request request{.arrival = at(10s), .timeout = 5s, .first_token_timeout = 1s};
  CHECK(failure_in(open(request).check_deadline(at(11s))).param == "first_token_timeout_ms");
  stream_state stream = open(request);
  say(stream, 1, finish_reason::none, 10500ms);
  CHECK(stream.check_deadline(at(14s)).events.empty());
  CHECK(failure_in(stream.add_token({choice(0), {1}}, at(15s))).param == "timeout_ms");
}

TEST_CASE("a stop string ends its own choice, and the last choice brings the summary") {
  stream_state stream = open({.prompts = {"a", "b"}, .stop = {"bc"}});
  CHECK(say(stream, 2).text.empty());
  const choice_delta stopped = say(stream, 3);
  CHECK(stopped.text.empty());
  CHECK(stopped.finish == finish_reason::stop);
  CHECK(std::get<std::string>(stopped.stop_reason) == "bc");
  CHECK(!stopped.summary);
  CHECK(stream.add_token({choice(0), {1}}, at(0s)).events.empty());
  const choice_delta last = say(stream, 2, finish_reason::length, 0s, 1);
  CHECK(last.text == "b");
  CHECK(last.summary.value().usage.completion_tokens == 3);
}

TEST_CASE("text waits for a whole character, and a stop token is not part of it") {
  stream_state stream = open({.stop_token_ids = {4}});
  CHECK(say(stream, 9).text.empty());
  CHECK(say(stream, 10).text == "é");
  CHECK(say(stream, 9).text_offset == 1);
  const choice_delta last = say(stream, 4, finish_reason::stop);
  CHECK(last.text == "\ufffd");
  CHECK(std::get<token_id>(last.stop_reason) == 4);
}

TEST_CASE("a stop sequence's text is held back, and is sent only if it does not come about") {
  stream_state stream = open({.stop_token_sequences = {{1, 1, 2}, {10}}});
  CHECK(say(stream, 1).text.empty());
  CHECK(say(stream, 3).text == "ac");
  CHECK(say(stream, 1).text.empty());
  CHECK(say(stream, 1).text.empty());
  CHECK(say(stream, 1).text == "a");
  const auto [token, finish, text] = GENERATE(
      std::tuple(2, finish_reason::none, ""), std::tuple(2, finish_reason::length, ""),
      std::tuple(1, finish_reason::length, "aaa"), std::tuple(0, finish_reason::stop, "aa"));
  const choice_delta last = say(stream, token, finish);
  CHECK(last.text == text);
  CHECK(last.text_offset == 5);
  CHECK(last.finish == (token == 2 ? finish_reason::stop : finish));
  CHECK(std::holds_alternative<token_id>(last.stop_reason) == (token == 2));
  CHECK(last.summary);
}

TEST_CASE("stop strings and stop sequences cut the text where the earlier begins, unless kept") {
  const auto text_of = [](const generation_request& request) {
    stream_state stream = open(request);
    std::string text;
    for (token_id token = 1; stream.phase() != stream_phase::ended; ++token) {
      text += say(stream, token, token == 6 ? finish_reason::stop : finish_reason::none).text;
    }
    return text;
  };
  CHECK(text_of({.stop = {"bcd"}, .stop_token_sequences = {{3, 4}}}) == "a");
  CHECK(text_of({.stop = {"cd"}, .stop_token_sequences = {{2, 3, 4}}}) == "a");
  CHECK(text_of({.stop = {"bcdx"}, .stop_token_sequences = {{3, 4}}}) == "ab");
  CHECK(text_of({.stop = {"c"}, .stop_token_sequences = {{2, 3, 4}}}) == "ab");
  CHECK(text_of({.stop = {"bc"}, .keeps_stop_text = true}) == "abc");
  CHECK(text_of({.stop_token_sequences = {{3, 4}}, .keeps_stop_text = true}) == "abcd");
  CHECK(text_of({.stop_token_ids = {6}, .keeps_stop_text = true}) == "abcdef");
  CHECK_THAT(error_of([] { build({.stop_token_sequences = {{1, 11}}}); }),
             mentions("stop_token_sequences"));
}

TEST_CASE("usage counts a prompt once, without what its choices have shared") {
  stream_state stream = open({.prompts = {"abc", "de"}, .choices_per_prompt = 2});
  choice_delta last;
  for (int index = 0; index < 4; ++index) {
    stream.start({.sequence = choice(index), .cached_tokens = index == 0 ? 0 : 1}, at(0s));
    last = say(stream, 1, finish_reason::length, 0s, index);
  }
  CHECK(last.summary.value().usage.prompt_tokens == 5);
  CHECK(last.summary.value().usage.cached_tokens == 1);
  CHECK(last.summary.value().usage.completion_tokens == 4);
}

TEST_CASE("the first choice has the request's seed, and neighbouring seeds share no choice") {
  std::set<std::uint64_t> seeds;
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const auto choices = build({.choices_per_prompt = 16, .seed = seed});
    CHECK(choices[0].sampling.seed == seed);
    for (const sequence_spec& one : choices) {
      seeds.insert(one.sampling.seed);
    }
  }
  CHECK(seeds.size() == 256);
}

TEST_CASE("too many choices, or copies of a prompt, are refused") {
  CHECK(build({.prompts = std::vector<prompt>(8, "a"), .choices_per_prompt = 128}).size() == 1024);
  CHECK_THAT(
      error_of([] { build({.prompts = std::vector<prompt>(9, "a"), .choices_per_prompt = 128}); }),
      mentions("1024 choices"));
  const generation_request large{.prompts = {tokens(32769, 1)}, .choices_per_prompt = 128};
  CHECK_THAT(error_of([&] { build_sequences(letter_model(40000), large, stream_id{1}, 5); }),
             mentions("4194304"));
}

TEST_CASE("a truncated prompt keeps its last tokens, and with -1 as many as the answer leaves") {
  CHECK(build({.kept_prompt_tokens = 2})[0].tokens == tokens{2, 3});
  CHECK(build({.kept_prompt_tokens = 5000})[0].tokens == tokens{1, 2, 3});
  generation_request request{.prompts = {tokens(2000, 1)}, .kept_prompt_tokens = as_many_as_fit};
  CHECK(build(request)[0].prompt_length == 999);
  request.default_max_tokens = 16;
  CHECK(build(request)[0].prompt_length == 984);
  request.max_tokens = 100;
  CHECK(build(request)[0].prompt_length == 900);
  request.max_tokens = 1000;
  CHECK_THAT(error_of([&] { build(request); }), mentions("lower max_tokens"));
}

TEST_CASE("credit is renewed only for a reader that keeps up") {
  stream_state stream = open();
  stream.start({choice(0)}, at(0s));
  std::size_t credits = 0;
  for (int i = 0; i < credit_window_tokens; ++i) {
    credits += stream.add_token({choice(0), {1}}, at(0s)).credits.size();
  }
  CHECK(credits == 0);
  CHECK(stream.phase() == stream_phase::paused);
  CHECK(stream.acknowledge(10, at(1s)).credits.empty());
  CHECK(stream.acknowledge(200, at(1s)).credits.at(0).allowed_length ==
        3 + 2 * credit_window_tokens);
  CHECK(stream.phase() == stream_phase::running);
}

TEST_CASE("without an answer, the first token's deadline holds until the prompt is read") {
  const generation_request request{
      .prompts = {"abc"}, .scores = {.loss = true}, .max_tokens = 0, .first_token_timeout = 5s};
  const token_report scores{.sequence = choice(0), .scores = {{2, -1}, {3, -2}}};
  stream_state stream = open(request);
  CHECK(stream.add_token(scores, at(1s)).events.empty());
  CHECK(stream.deadline() == at(5s));
  const choice_delta last = say(stream, 0, finish_reason::stop, 2s);
  CHECK(!last.has_token());
  CHECK(last.finish == finish_reason::length);
  CHECK(last.summary.value().loss == 1.5);
  CHECK(last.summary.value().usage.completion_tokens == 0);
  CHECK(last.summary.value().timings.first_token == 2s);
}

TEST_CASE("scores that would not fit into memory are refused") {
  const auto refusal_of = [](int choices, int max_tokens, const score_request& scores) {
    return error_of([&] {
      build({.prompts = std::vector<prompt>(choices, tokens(900, 1)),
             .scores = scores,
             .max_tokens = max_tokens});
    });
  };
  // A row has a sixteenth of the numbers that may wait.
  const score_request rows{.readouts = {.hidden_state = true}};
  CHECK(build({.prompts = {"a", "b"}, .scores = rows, .max_tokens = 8})[0].credit_rows == 8);
  CHECK_THAT(refusal_of(2, 9, rows), mentions("'stream'"));
  CHECK_THAT(refusal_of(17, 1, {.readouts = rows.readouts, .is_streamed = true}),
             mentions("16 choices"));
  CHECK_THAT(refusal_of(222, 1, {.prompt_logprobs = 20}), mentions("4195800 log-probabilities"));
}

TEST_CASE("output that is not a number fails its own stream") {
  CHECK(failure_in(open().add_token({choice(0), {no_token}}, at(0s))).kind == error_kind::internal);
}

TEST_CASE("a guide that is too slow fails its stream, which withdraws the sequence") {
  const auto effects = open().add_token(
      {.sequence = choice(0), .token = {1}, .fault = guide_fault::too_slow}, at(0s));
  CHECK_THAT(failure_in(effects).message, mentions("takes too long"));
  CHECK(effects.withdrawn == std::vector{choice(0)});
}

TEST_CASE("a default limit gives way to the context, and an explicit one is refused") {
  const prompt long_prompt = tokens(990, 1);
  CHECK(build({.default_max_tokens = 16})[0].max_length == 19);
  CHECK(build({.prompts = {long_prompt}, .default_max_tokens = 16})[0].max_length == 1000);
  CHECK(build({.prompts = {long_prompt}, .max_tokens = 10})[0].max_length == 1000);
  CHECK_THAT(error_of([&] { build({.prompts = {long_prompt}, .max_tokens = 11}); }),
             mentions("make 1001") && mentions("is 1000"));
  CHECK_THAT(error_of([] { build({.prompts = {tokens(1000, 1)}}); }), mentions("has 1000 tokens"));
  CHECK_THAT(error_of([] { build({.prompts = {std::string(3'000'000, 'a')}}); }),
             mentions("3000000 bytes") && mentions("1000 tokens"));
  CHECK_THAT(error_of([] { build({.prompts = {""}}); }), mentions("no tokens"));
}

TEST_CASE("a padding row may stand in a prompt, but cannot be asked for") {
  CHECK(build({.prompts = {tokens{11}}})[0].tokens == tokens{11});
  CHECK_THAT(error_of([] { build({.prompts = {tokens{12}}}); }), mentions("token id 12"));
  CHECK_THAT(error_of([] { build({.logit_bias = {{11, 1}}}); }), mentions("logit_bias"));
  CHECK_THAT(error_of([] { build({.stop_token_ids = {-1}}); }), mentions("stop_token_ids"));
}

TEST_CASE("prompts of a list share a given seed, but not a fresh one") {
  CHECK(build({.prompts = {"a", "a"}, .seed = 9})[1].sampling.seed == 9);
  const auto unseeded = build({.prompts = {"a", "a"}});
  CHECK(unseeded[0].sampling.seed != unseeded[1].sampling.seed);
}

TEST_CASE("a developer message is a system message, and special tokens can be made plain") {
  const chat_prompt chat{R"([{"role": "developer", "content": "b<a>"}])"};
  CHECK(encode_prompt(model(), chat, {}) == tokens{8, 2, 0, 0});
  CHECK(encode_prompt(model(), chat, {.split_special_tokens = true}) == tokens{8, 2, 1, 0});
}
