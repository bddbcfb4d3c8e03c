#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// Many clients on one thread, each of which streams one chat after the other from a server of a
/// `stand_in_gpu`. They share the cores with that server, so they parse no more than they check.
class stream_clients {
public:
  static constexpr int shortest_answer = 128;
  static constexpr int longest_answer = 896;

  /// Connects to a port on loopback. `words` are the texts of the model's, and need no escapes.
  /// Unless it `streams`, each answer comes whole.
  stream_clients(std::uint16_t port, int count, std::vector<std::string> words, bool streams);
  stream_clients(const stream_clients&) = delete;
  stream_clients& operator=(const stream_clients&) = delete;
  ~stream_clients();

  /// Returns after `stop`, once the open answers have ended. Throws `error` unless each has had all
  /// its words, in order, and if streamed one to an event.
  void run();

  // Any thread may call these.
  void stop() { is_stopping_ = true; }
  std::int64_t received_tokens() const { return received_tokens_; }
  std::int64_t reads() const { return reads_; }

private:
  struct client {
    int socket = -1;
    std::string unfinished_line;
    std::size_t body_bytes = 0;  ///< Of a whole reply.
    std::size_t next_word = 0;
    int missing_tokens = 0;
  };

  void ask(client& one);
  void receive(client& one);
  void read_line(client& one, std::string_view line);
  void read_tokens(client& one, std::string_view reply, int count);
  void end_answer(client& one);

  std::vector<std::string> words_;
  std::vector<client> clients_;
  std::vector<char> buffer_;
  bool streams_;
  int poller_;
  int open_answers_ = 0;
  std::uint64_t requests_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<std::int64_t> received_tokens_ = 0;
  std::atomic<std::int64_t> reads_ = 0;
};

}  // namespace troupe
