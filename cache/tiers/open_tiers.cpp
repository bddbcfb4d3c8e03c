#include "cache/tiers/open_tiers.hpp"

#include "base/format_bytes.hpp"
#include "base/log.hpp"
#include "cache/tiers/disk_tier.hpp"
#include "cache/tiers/host_tier.hpp"
#include "cache/tiers/store_tier.hpp"

namespace troupe {

tier_list open_tiers(const tier_options& options) {
  // A bad URL is refused before the folder is touched.
  const auto address =
      options.store_url.empty() ? std::nullopt : std::optional(parse_store_url(options.store_url));
  tier_list tiers;
  if (options.host_bytes > 0) {
    tiers.push_back(std::make_unique<host_tier>(options.host_bytes));
  }
  if (!options.disk.empty()) {
    tiers.push_back(std::make_unique<disk_tier>(options.disk, options.disk_bytes));
  }
  if (address) {
    tiers.push_back(std::make_unique<store_tier>(*address, options.store_bytes, store_timing{},
                                                 options.store_secret));
  }
  for (const auto& opened : tiers) {
    log_info("KV tier: up to " + format_bytes(opened->limit_bytes()) + " in " + opened->label());
  }
  return tiers;
}

}  // namespace troupe
