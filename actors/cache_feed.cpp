#include "actors/cache_feed.hpp"

#include <algorithm>
#include <caf/send.hpp>

#include "actors/blocking_request.hpp"
#include "cache/kv_secret.hpp"

namespace troupe {

cache_feed::cache_feed(const replica_list& replicas, const cache_settings& settings,
                       const prefill_request& request)
    : replicas_(replicas),
      here_(settings, {.salt = request.salt, .owner = request.owner}, request.tokens),
      on_wire_({.block_tokens = settings.block_tokens, .model_fingerprint = request.fingerprint},
               {request.salt}, request.tokens),
      next_block_(request.first_block),
      secret_(request.secret) {}

feed_piece cache_feed::next(std::size_t max_bytes) {
  feed_piece nothing;
  for (std::size_t asked = 0; asked < replicas_.size(); ++asked) {
    if (const replica& lender = replicas_[lender_]; !lender.has_failed()) {
      feed_piece piece = take_from(lender, max_bytes);
      if (!piece.frames.empty()) {
        return piece;
      }
      nothing.is_next_promised |= piece.is_next_promised;
    }
    lender_ = (lender_ + 1) % replicas_.size();
  }
  return nothing;
}

feed_piece cache_feed::take_from(const replica& lender, std::size_t max_bytes) {
  const int fitting = std::max(1, static_cast<int>(max_bytes / lender.blocks->block_bytes()));
  const block_loan loan = borrow(lender, std::min(fitting, here_.full_blocks() - next_block_));
  const auto give_back = [&](const block_loan* lent) {
    if (!lent->blocks.empty()) {
      caf::anon_send(lender.cache, transfer_report{.saved = lent->blocks});
    }
  };
  const std::unique_ptr<const block_loan, decltype(give_back)> until_return(&loan, give_back);
  feed_piece piece{.is_next_promised = loan.is_next_promised};
  for (const block_id block : loan.blocks) {
    append_frame(*lender.blocks, block, piece.frames);
  }
  return piece;
}

block_loan cache_feed::borrow(const replica& lender, int count) const {
  loan_request request{.parent = here_.parent_of(next_block_)};
  for (int index = next_block_; index < next_block_ + count; ++index) {
    std::ranges::copy(here_.tokens_of(index, here_.size()), std::back_inserter(request.tokens));
  }
  return ask<block_loan>(lender.cache, std::move(request));
}

void cache_feed::append_frame(block_access& device, block_id block, std::string& frames) {
  const block_record record =
      block_record::seal(on_wire_.name_of(next_block_++), device.block_bytes(),
                         [&](std::span<std::byte> into) { device.read_block(block, into); });
  const std::string_view bytes(reinterpret_cast<const char*>(record.bytes().data()),
                               record.bytes().size());
  frames += secret_.empty() ? block_frame : signed_frame;
  frames += bytes;
  if (!secret_.empty()) {
    frames += sign(secret_, signed_kind::record, bytes);
  }
}

}  // namespace troupe
