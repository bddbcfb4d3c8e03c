#include "model/vision/tower_reader.hpp"

#include <array>
#include <atomic>
#include <mutex>

#include "image/image_file.hpp"
#include "model/hub/content_hash.hpp"
#include "model/vision/feature_cache.hpp"
#include "model/vision/held_features.hpp"
#include "model/vision/image_urls.hpp"
#include "model/vision/vision_tower.hpp"

namespace troupe {
namespace {

/// Raise it when an image's features change, so that stored KV of it is no longer found.
constexpr std::string_view features_version = "features 1; ";

std::string digest_of(std::string_view first, std::string_view second) {
  return sha256_of(std::array{std::as_bytes(std::span(first)), std::as_bytes(std::span(second))});
}

class tower_reader final : public image_reader {
public:
  tower_reader(std::unique_ptr<backend> device, const vision_spec& spec,
               const vision_sources& sources, tower_reader_setup setup)
      : setup_(std::move(setup)),
        tiling_(spec.pieces),
        settings_digest_(digest_of(features_version, tiling_.summary())),
        token_bytes_(spec.connector.back().outputs * sizeof(float)),
        cache_(setup_.cache_bytes),
        held_(setup_.held_bytes),
        tower_(std::move(device), spec, sources) {}

  const image_settings& settings() const override { return setup_.settings; }
  image_counts counts() const override { return {asked_, found_}; }

  opened_image open(std::string_view url, const std::stop_token& stop) const override {
    opened_image image{read_image_url(url, setup_.allowed_domains, stop)};
    const tile_plan plan = plan_tiles(tiling_, measure_image(image.file));
    image.digest = digest_of(settings_digest_, image.file);
    image.text = prompt_text(tiling_, plan, setup_.image_token_text);
    image.pieces.assign(plan.pieces(), {plan.piece.height / tiling_.token_side,
                                        plan.piece.width / tiling_.token_side});
    return image;
  }

  image_features encode(const opened_image& image, std::string_view salt,
                        const std::stop_token& stop) override {
    ++asked_;
    const std::string key = digest_of(image.digest, salt);
    std::unique_lock turn(tower_mutex_, std::defer_lock);
    image_features features = cache_.find(key);
    if (features == nullptr) {
      turn.lock();
      features = cache_.find(key);  // The one before may have brought the same.
    }
    if (features != nullptr) {
      ++found_;
      return held_.hold(features);
    }
    held_.check_room(image.pieces.size() * image.pieces.front().tokens() * token_bytes_);
    features = compute(image.file, stop);
    cache_.add(key, features);
    return held_.hold(features);
  }

private:
  image_features compute(std::string_view file, const std::stop_token& stop) {
    const tile_plan plan = plan_tiles(tiling_, measure_image(file));
    auto features = std::make_shared<std::vector<float>>();
    for (const picture& piece : cut_tiles(tiling_, plan, decode_image(file))) {
      tower_.encode(piece, *features, stop);
    }
    features->shrink_to_fit();
    return features;
  }

  tower_reader_setup setup_;
  tiling tiling_;
  std::string settings_digest_;
  std::size_t token_bytes_;
  feature_cache cache_;
  held_features held_;
  std::atomic<std::int64_t> asked_ = 0;
  std::atomic<std::int64_t> found_ = 0;
  std::mutex tower_mutex_;  ///< It also keeps all but one image undecoded.
  vision_tower tower_;
};

}  // namespace

std::unique_ptr<image_reader> make_tower_reader(std::unique_ptr<backend> device,
                                                const vision_spec& spec,
                                                const vision_sources& sources,
                                                tower_reader_setup setup) {
  return std::make_unique<tower_reader>(std::move(device), spec, sources, std::move(setup));
}

}  // namespace troupe
