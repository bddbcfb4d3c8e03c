#include "cli/complete_options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/kv_shape.hpp"
#include "base/log.hpp"
#include "cache/kv_secret.hpp"
#include "cli/flag_or_environment.hpp"
#include "cli/model_options.hpp"
#include "cli/server_values.hpp"

namespace troupe {
namespace {

void complete_prefill(serve_options& options) {
  if (!options.shares_prefixes) {
    throw error(
        "--prefill-url shares prefixes through the other server, so it cannot go with "
        "--no-enable-prefix-caching");
  }
  std::string& key = options.prefill.api_key;
  key = flag_or_environment(key, {"TROUPE_PREFILL_API_KEY"});
  if (printable(key) != key) {
    throw error("--prefill-api-key or TROUPE_PREFILL_API_KEY holds a control character");
  }
}

void complete_kv_secret(serve_options& options) {
  std::string& secret = options.server.kv_secret;
  secret = flag_or_environment(secret, {"TROUPE_KV_SECRET"});
  if (!secret.empty() && secret.size() < least_secret_bytes) {
    throw error(fmt::format(
        "--kv-secret or TROUPE_KV_SECRET has fewer than {} bytes; 'openssl rand -hex 32' makes one",
        least_secret_bytes));
  }
  options.tiers.store_secret = options.prefill.secret = secret;
}

void complete_api_keys(serve_options& options) {
  auto& keys = options.server.api_keys;
  if (std::ranges::find(keys, "") != keys.end()) {
    throw error("--api-key is empty; give a key, or leave the flag out to serve without one");
  }
  const std::string value = flag_or_environment("", server_key_variables);
  if (keys.empty() && options.key_file.empty() && !value.empty()) {
    // A file of variables with CRLF leaves a CR, which no header could carry.
    const std::string_view key = trim_space(value);
    keys.emplace_back(key.empty() ? std::string_view(value) : key);
  }
}

}  // namespace

void complete_options(serve_options& options) {
  if (options.models.empty() || options.models.front().empty()) {
    throw error(
        "no model was given; try 'troupe serve MODEL' with a Hugging Face id or a folder, before "
        "any flag that takes a list");
  }
  if (options.capacity.block_size % kv_granularity != 0) {
    throw error(fmt::format("--block-size is {}, but must be a multiple of {}",
                            options.capacity.block_size, kv_granularity));
  }
  if (options.parallel.ranks() > max_ranks) {
    throw error(fmt::format(
        "--tensor-parallel-size times --data-parallel-size is {}, but may be at most {}",
        options.parallel.ranks(), max_ranks));
  }
  if (options.tiers.any() && !options.shares_prefixes) {
    throw error(
        "--kv-host-bytes, --kv-disk and --kv-store keep prefixes, so they cannot go with "
        "--no-enable-prefix-caching");
  }
  if (!options.prefill.url.empty()) {
    complete_prefill(options);
  }
  complete_kv_secret(options);
  options.model.name = options.models.front();
  if (options.served_names.empty()) {
    options.served_names = options.models;
  }
  check_models(options);
  check_image_options(options.images);
  check_adapter_options(options.adapters, options.served_names);
  options.capacity.adapters = options.adapters.limits();
  if (options.speculation.method != draft_method::none) {
    options.capacity.draft_tokens = options.speculation.most_tokens;
  }
  options.model.is_asked_to_pool = options.pooling.asks_to_pool();
  check_tls_options(options.server.tls);
  complete_api_keys(options);
}

}  // namespace troupe
