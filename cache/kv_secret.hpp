#pragma once

// Servers that exchange KV sign what they send with the secret of --kv-secret.

#include <cstddef>
#include <string>
#include <string_view>

namespace troupe {

constexpr std::size_t signature_bytes = 32;
/// Whoever has seen one signature can try secrets at leisure.
constexpr std::size_t least_secret_bytes = 16;

/// Each has a key of its own, so that no signature can pass for one of another kind.
enum class signed_kind { record, store_name, prefill_request };

/// An HMAC-SHA-256, as docs/keys.md describes it.
std::string sign(std::string_view secret, signed_kind kind, std::string_view bytes);
std::string sign_in_hex(std::string_view secret, signed_kind kind, std::string_view bytes);

/// Takes the same time wherever they differ.
bool is_same_signature(std::string_view offered, std::string_view expected);

/// Whether `bytes` are a record and then its signature.
bool is_signed_record(std::string_view secret, std::string_view bytes);

}  // namespace troupe
