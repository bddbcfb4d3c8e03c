#pragma once

#include "cache/tiers/outage.hpp"
#include "cache/tiers/store_link.hpp"
#include "cache/tiers/tier.hpp"

namespace troupe {

/// Records in Valkey or Redis. With a secret, each is followed by its signature.
class store_tier final : public tier {
public:
  store_tier(const store_address& address, std::int64_t limit_bytes,
             const store_timing& timing = {}, std::string secret = {});

  found_records read(std::span<const block_name> names, std::size_t record_bytes) override;
  void write(std::span<const block_record> records) override;
  std::vector<std::size_t> refresh(std::span<const block_name> names,
                                   std::size_t record_bytes) override;

private:
  /// Each secret has names of its own, or servers would remove each other's records as unsound.
  std::string stored_name(const block_name& name) const;
  std::vector<std::string> stored_names(std::span<const block_name> names) const;
  std::size_t value_bytes(std::size_t record_bytes) const;

  /// Runs `store_script` once for each action, in one round trip.
  std::vector<store_reply> run_script(store_traffic traffic, std::vector<store_command> actions,
                                      std::size_t record_bytes);
  /// As `refresh`, but also while the last write has failed.
  std::vector<std::size_t> touch(std::span<const std::string> hex_names, std::size_t record_bytes);
  /// Whether the store took all the changes that it answers here.
  bool check_changes(std::span<const store_reply> replies);

  std::string secret_;
  store_link link_;
  outage write_outage_;  ///< A store that is full or read-only is still read.
};

}  // namespace troupe
