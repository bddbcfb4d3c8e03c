#include "cache/block_name.hpp"

#include <openssl/evp.h>

#include <string>

#include "base/assert.hpp"

namespace troupe {
namespace {

void append_number(std::string& to, std::uint32_t number) {
  for (int shift = 0; shift < 32; shift += 8) {
    to.push_back(static_cast<char>(number >> shift));
  }
}

void append_text(std::string& to, std::string_view text) {
  append_number(to, static_cast<std::uint32_t>(text.size()));
  to += text;
}

block_name sha256(const std::string& bytes) {
  // Looking the algorithm up takes longer than hashing a block's tokens.
  static const EVP_MD* const kind = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  block_name name{};
  const int result = EVP_Digest(bytes.data(), bytes.size(), name.data(), nullptr, kind, nullptr);
  TROUPE_ASSERT(result == 1);
  return name;
}

}  // namespace

block_name root_name(std::string_view model_fingerprint, std::string_view salt) {
  std::string bytes = "R";
  append_text(bytes, model_fingerprint);
  append_text(bytes, salt);
  return sha256(bytes);
}

block_name adapted_name(const block_name& root, std::string_view adapter) {
  std::string bytes = "A";
  bytes.append(root.begin(), root.end());
  append_text(bytes, adapter);
  return sha256(bytes);
}

block_name name_with_image(const block_name& parent, int position, std::string_view digest) {
  std::string bytes = "I";
  bytes.append(parent.begin(), parent.end());
  append_number(bytes, position);
  append_text(bytes, digest);
  return sha256(bytes);
}

block_name owned_name(const block_name& parent, std::string_view owner) {
  std::string bytes = "O";
  bytes.append(parent.begin(), parent.end());
  append_text(bytes, owner);
  return sha256(bytes);
}

block_name child_name(const block_name& parent, std::span<const token_id> tokens) {
  std::string bytes = "B";
  bytes.append(parent.begin(), parent.end());
  for (const token_id token : tokens) {
    append_number(bytes, static_cast<std::uint32_t>(token));
  }
  return sha256(bytes);
}

}  // namespace troupe
