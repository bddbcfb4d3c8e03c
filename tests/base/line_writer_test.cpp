#include "base/line_writer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/descriptor.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

std::array<descriptor, 2> open_pipe() {
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
  return {descriptor(ends[0]), descriptor(ends[1])};
}

class test_pipe {
public:
  int input() const { return ends_[1].number(); }

  /// Fewer, if none comes for so long.
  std::string take(std::size_t bytes, std::chrono::milliseconds patience = 60s) const {
    std::string taken(bytes, '\0');
    std::size_t done = 0;
    pollfd ready{.fd = ends_[0].number(), .events = POLLIN};
    while (done < bytes && poll(&ready, 1, static_cast<int>(patience.count())) > 0) {
      done += read(ready.fd, &taken[done], bytes - done);
    }
    return taken.substr(0, done);
  }

private:
  std::array<descriptor, 2> ends_ = open_pipe();
};

TEST_CASE("a line is out when its call returns, if the reader has room") {
  const test_pipe pipe;
  line_writer writer(pipe.input());
  CHECK(writer.write("one\n"));
  CHECK(pipe.take(4, 0ms) == "one\n");
}

TEST_CASE("lines that had to wait go out in order, with no later line to push them") {
  const test_pipe pipe;
  line_writer writer(pipe.input());
  std::string kept;
  for (char letter = 'a';; ++letter) {
    const std::string line(1 << 20, letter);
    if (!writer.write(line)) {
      break;
    }
    kept += line;
    REQUIRE(kept.size() <= line_writer::max_waiting_bytes + line.size());
  }
  CHECK(kept.size() >= line_writer::max_waiting_bytes);
  const bool is_whole = pipe.take(kept.size()) == kept;
  CHECK(is_whole);
  CHECK(writer.flush(60s));
}

TEST_CASE("a flush gives up on a reader that is slow, though it keeps reading") {
  const test_pipe pipe;
  line_writer writer(pipe.input());
  REQUIRE(writer.write(std::string(line_writer::max_waiting_bytes, 'x')));
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pipe.take(4096, 10ms);
      std::this_thread::sleep_for(10ms);
    }
  });
  CHECK_FALSE(writer.flush(100ms));
}

}  // namespace
}  // namespace troupe
