#include "http/connection_table.hpp"

#include <utility>

namespace troupe {

connection_table::seat::seat(connection_table& table, std::function<void()> drop)
    : table_(table), drop_(std::move(drop)) {
  if (table_.busy_ + table_.idle_.size() >= table_.max_busy_ + table_.spare_ &&
      !table_.idle_.empty()) {
    seat& oldest = *table_.idle_.begin()->second;
    oldest.leave();
    oldest.drop_();
  }
  join_idle();
}

connection_table::seat::~seat() {
  leave();
}

bool connection_table::seat::begin_work() {
  if (state_ != state::idle || table_.busy_ == table_.max_busy_) {
    return false;
  }
  leave();
  state_ = state::busy;
  ++table_.busy_;
  return true;
}

void connection_table::seat::rest() {
  if (state_ != state::gone) {
    leave();
    join_idle();
  }
}

void connection_table::seat::join_idle() {
  state_ = state::idle;
  ticket_ = ++table_.tickets_;
  table_.idle_.emplace_hint(table_.idle_.end(), ticket_, this);
}

void connection_table::seat::leave() {
  const state before = std::exchange(state_, state::gone);
  if (before == state::idle) {
    table_.idle_.erase(ticket_);
  } else if (before == state::busy && --table_.busy_ == 0 && table_.on_quiet_) {
    table_.on_quiet_();
  }
}

}  // namespace troupe
