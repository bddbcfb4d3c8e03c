#include "tests/engine/simulated_peer.hpp"

namespace troupe::test {

void simulated_peer::submit(const transfer_orders& orders) {
  for (const prefill_order& order : orders.prefills) {
    dawdle([this, order] { send(order, 0); });
  }
  cancelled_.insert(orders.cancelled_loads.begin(), orders.cancelled_loads.end());
}

void simulated_peer::borrow(const block_loan& loan, const std::vector<token_id>& tokens) {
  dawdle([this, loan, tokens] {
    for (int index = 0; index < std::ssize(loan.blocks) && !model_.has_lost(loan.blocks[index]);
         ++index) {
      const std::vector<std::uint64_t> expected = cells_of(tokens, index);
      std::vector<std::uint64_t> found(expected.size());
      model_.read_block(loan.blocks[index], std::as_writable_bytes(std::span(found)));
      // Planted bugs spoil blocks too, but each is to be found by its own invariant.
      expect(found == expected || bug_ != planted_bug::none, "a lent block has other contents");
    }
    report_({.saved = loan.blocks});
  });
}

void simulated_peer::send(const prefill_order& order, int filled_blocks) {
  const load_order& load = order.load;
  const bool is_whole = filled_blocks == std::ssize(load.blocks);
  if (is_whole || cancelled_.contains(load.ticket) || random_() % 8 == 0) {
    report_({.loads = {{load.ticket, filled_blocks}}});
    if (!is_whole && bug_ == planted_bug::block_sent_after_report) {
      dawdle([this, order, filled_blocks] { write(order, filled_blocks); });
    }
    return;
  }
  write(order, filled_blocks);
  dawdle([this, order, filled_blocks] { send(order, filled_blocks + 1); });
}

void simulated_peer::write(const prefill_order& order, int index) {
  const block_id block = order.load.blocks[index].block;
  // A broken device never ends its steps.
  expect(!model_.is_named(block) || model_.has_failed(), "a block was loaded under an open step");
  const std::vector<std::uint64_t> cells = cells_of(order.tokens, order.first_block + index);
  model_.write_block(block, std::as_bytes(std::span(cells)));
}

std::vector<std::uint64_t> simulated_peer::cells_of(const std::vector<token_id>& tokens,
                                                    int block) const {
  const std::size_t block_tokens = model_.block_bytes() / sizeof(std::uint64_t);
  std::vector<std::uint64_t> cells(block_tokens);
  std::uint64_t cell = 0;
  for (std::size_t position = 0; position < (block + 1) * block_tokens; ++position) {
    cell = cells[position % block_tokens] = hashing_model::cell_for(tokens.at(position), cell);
  }
  return cells;
}

void simulated_peer::dawdle(const std::function<void()>& action) {
  turns.emplace_back([this, action] { random_() % 4 == 0 ? action() : dawdle(action); });
}

}  // namespace troupe::test
