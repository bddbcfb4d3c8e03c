#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>

namespace troupe {

/// Bounds the connections of a server. One is busy while it has a request that was admitted. Some
/// more are let in than may be busy, and room is made by dropping the one that has been idle for
/// longest, so idle ones cannot shut a newcomer out. It lives on the I/O thread.
class connection_table {
public:
  /// One connection's entry, which begins as idle.
  class seat {
  public:
    /// `drop` has to close the connection, but must not destroy the seat at once.
    seat(connection_table& table, std::function<void()> drop);
    seat(const seat&) = delete;
    seat& operator=(const seat&) = delete;
    ~seat();

    /// Returns whether the connection may be busy, and now is.
    bool begin_work();
    /// Makes it the idle connection that is dropped last.
    void rest();

  private:
    enum class state { idle, busy, gone };

    void join_idle();
    void leave();

    connection_table& table_;
    std::function<void()> drop_;
    state state_ = state::gone;
    std::uint64_t ticket_ = 0;
  };

  connection_table(std::size_t max_busy, std::size_t spare) : max_busy_(max_busy), spare_(spare) {}

  std::size_t busy() const { return busy_; }
  std::size_t max_busy() const { return max_busy_; }

  /// `action` is called whenever the last busy connection stops being so.
  void when_none_is_busy(std::function<void()> action) { on_quiet_ = std::move(action); }

private:
  std::size_t max_busy_;
  std::size_t spare_;
  std::size_t busy_ = 0;
  std::uint64_t tickets_ = 0;
  std::map<std::uint64_t, seat*> idle_;  ///< By ticket, so from the longest idle.
  std::function<void()> on_quiet_;
};

}  // namespace troupe
