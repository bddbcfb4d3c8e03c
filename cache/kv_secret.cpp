#include "cache/kv_secret.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>

#include "base/assert.hpp"
#include "cache/tiers/block_record.hpp"

namespace troupe {
namespace {

std::string_view label_of(signed_kind kind) {
  switch (kind) {
    case signed_kind::record:
      return "troupe record 1";
    case signed_kind::store_name:
      return "troupe store name 1";
    case signed_kind::prefill_request:
      break;
  }
  return "troupe prefill request 1";
}

std::string hmac(std::string_view key, std::string_view bytes) {
  std::string result(signature_bytes, '\0');
  const auto* const written =
      HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
           reinterpret_cast<unsigned char*>(result.data()), nullptr);
  TROUPE_ASSERT(written != nullptr);
  return result;
}

}  // namespace

std::string sign(std::string_view secret, signed_kind kind, std::string_view bytes) {
  return hmac(hmac(secret, label_of(kind)), bytes);
}

std::string sign_in_hex(std::string_view secret, signed_kind kind, std::string_view bytes) {
  block_name digest{};
  static_assert(sizeof digest == signature_bytes);
  std::ranges::copy(sign(secret, kind, bytes), digest.begin());
  return to_hex(digest);
}

bool is_same_signature(std::string_view offered, std::string_view expected) {
  return offered.size() == expected.size() &&
         CRYPTO_memcmp(offered.data(), expected.data(), expected.size()) == 0;
}

bool is_signed_record(std::string_view secret, std::string_view bytes) {
  if (bytes.size() < signature_bytes) {
    return false;
  }
  const std::size_t end = bytes.size() - signature_bytes;
  return is_same_signature(bytes.substr(end),
                           sign(secret, signed_kind::record, bytes.substr(0, end)));
}

}  // namespace troupe
