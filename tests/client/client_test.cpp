#include <algorithm>
#include <cmath>

#include "client/bench/figures.hpp"
#include "client/event_reader.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::test;

TEST_CASE("events are the same however their bytes are cut") {
  const std::string_view stream =
      ": ping\n\ndata: a\n\nevent: x\r\ndata:b\r\ndata:  c\r\n\r\ndata: d\r\rdata: unfinished\n";
  for (std::size_t size = 1; size <= stream.size(); ++size) {
    event_reader reader;
    std::vector<std::string> events;
    for (std::size_t at = 0; at < stream.size(); at += size) {
      std::ranges::move(reader.feed(stream.substr(at, size)), std::back_inserter(events));
    }
    CHECK(events == std::vector<std::string>{"a", "b\n c", "d"});
  }
}

TEST_CASE("an endless event is refused") {
  const std::string line(event_reader::max_event_bytes + 1, 'x');
  CHECK_THAT(error_of([&] { event_reader().feed(line); }), mentions("limit of 16 MiB"));
}

TEST_CASE("figures leave out failed requests, and have NumPy's percentiles") {
  load_record record;
  for (const double first : {40.0, 10.0, 1000.0, 20.0}) {
    record.requests.push_back({{first, first + 1, first + 4}, first + 8, reported_usage{7, 2, 5}});
  }
  record.requests.push_back({{5000}, 5000, reported_usage{1, 1, 1}, client_failure{"timed out"}});
  const bench_figures figures = figures_of(record);
  CHECK(figures.completed == 4);
  CHECK(figures.failures.at("timed out").requests == 1);
  CHECK(figures.input_tokens == 28);
  CHECK(figures.cached_tokens == 8);
  CHECK(figures.output_tokens == 20);
  CHECK(figures.first_token->mean_ms == 267.5);
  CHECK(figures.first_token->median_ms == 30);
  CHECK(std::abs(figures.first_token->p99_ms - 971.2) < 1e-9);
  CHECK(figures.per_output_token->mean_ms == 2);
  CHECK(figures.between_chunks->p99_ms == 3);
  CHECK(figures.whole_request->median_ms == 38);
}
