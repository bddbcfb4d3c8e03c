#include "http/key_ring.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/assert.hpp"
#include "http/error_reply.hpp"

namespace troupe {
namespace {

std::array<unsigned char, SHA256_DIGEST_LENGTH> sha256(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> result{};
  const auto* const written =
      SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), result.data());
  TROUPE_ASSERT(written != nullptr);
  return result;
}

std::string_view bearer_token(const http_request& request) {
  constexpr std::string_view scheme = "Bearer ";
  const std::string_view value = find_header(request.headers, "Authorization");
  if (!equal_ignoring_case(value.substr(0, scheme.size()), scheme)) {
    return "";
  }
  return value.substr(std::min(value.find_first_not_of(' ', scheme.size()), value.size()));
}

}  // namespace

key_ring::key_ring(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if (key.empty()) {
      throw error("an API key is empty; give --api-key a value, or leave it out");
    }
    key_digests_.insert(sha256(key));
  }
}

std::optional<reply_part> key_ring::check_key(const http_request& request) const {
  if (key_digests_.empty() || knows(bearer_token(request)) ||
      knows(find_header(request.headers, "x-api-key"))) {
    return std::nullopt;
  }
  reply_part reply = refusal_reply(
      401, "invalid_api_key",
      "the API key is missing or wrong; send it in the header 'Authorization: Bearer KEY' or "
      "'x-api-key: KEY'");
  reply.head->headers.push_back({"WWW-Authenticate", "Bearer"});
  return reply;
}

std::string key_ring::tenant_of(const http_request& request) const {
  // A made-up key beside the valid one must not earn a share of its own.
  for (const std::string_view key :
       {bearer_token(request), find_header(request.headers, "x-api-key")}) {
    if (!key.empty() && (key_digests_.empty() || knows(key))) {
      const digest name = sha256(key);
      return "key " + std::string(name.begin(), name.end());
    }
  }
  return "";
}

std::string key_ring::owner_of(const std::string& tenant) const {
  if (key_digests_.size() <= 1) {
    return "";
  }
  const digest owner = sha256("owner of " + tenant);
  return fmt::format("{:02x}", fmt::join(owner, ""));
}

bool key_ring::knows(std::string_view key) const {
  const digest offered = sha256(key);
  bool found = false;
  for (const digest& known : key_digests_) {
    found |= CRYPTO_memcmp(known.data(), offered.data(), offered.size()) == 0;
  }
  return found;
}

}  // namespace troupe
