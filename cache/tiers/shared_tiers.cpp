#include "cache/tiers/shared_tiers.hpp"

#include <mutex>

namespace troupe {

struct shared_tiers::common_tier {
  std::unique_ptr<tier> own;
  std::mutex writing;  ///< A tier takes one writer, and each model has its own.
};

class shared_tiers::loan final : public tier {
public:
  explicit loan(std::shared_ptr<common_tier> common)
      : tier(common->own->label(), common->own->limit_bytes()), common_(std::move(common)) {}

  found_records read(std::span<const block_name> names, std::size_t record_bytes) override {
    return common_->own->read(names, record_bytes);
  }

  void write(std::span<const block_record> records) override {
    const std::scoped_lock lock(common_->writing);
    common_->own->write(records);
  }

  std::vector<std::size_t> refresh(std::span<const block_name> names,
                                   std::size_t record_bytes) override {
    const std::scoped_lock lock(common_->writing);
    return common_->own->refresh(names, record_bytes);
  }

private:
  std::shared_ptr<common_tier> common_;
};

shared_tiers::shared_tiers(tier_list tiers) {
  for (std::unique_ptr<tier>& each : tiers) {
    tiers_.emplace_back(std::make_shared<common_tier>())->own = std::move(each);
  }
}

tier_list shared_tiers::lend() const {
  tier_list loans;
  for (const auto& each : tiers_) {
    loans.push_back(std::make_unique<loan>(each));
  }
  return loans;
}

}  // namespace troupe
