#include "model/hub/content_hash.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"

namespace troupe {
namespace {

class digest {
public:
  explicit digest(const EVP_MD* kind) {
    check(context_ ? EVP_DigestInit_ex(context_.get(), kind, nullptr) : 0);
  }

  void add(std::span<const std::byte> bytes) {
    check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  }

  std::string finish_as_hex() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned int count = 0;
    check(EVP_DigestFinal_ex(context_.get(), bytes.data(), &count));
    std::string hex;
    for (const unsigned char byte : std::span(bytes).first(count)) {
      hex += fmt::format("{:02x}", byte);
    }
    return hex;
  }

private:
  static void check(int result) {
    if (result != 1) {
      throw error(error_kind::internal, "OpenSSL cannot compute a checksum; check its settings");
    }
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

bool has_content_hash(const std::filesystem::path& path, std::string_view hash) {
  const input_file file(path);
  const bool is_git_blob = hash.size() == 40;
  digest sum(is_git_blob ? EVP_sha1() : EVP_sha256());
  if (is_git_blob) {
    const std::string header = fmt::format("blob {}{}", file.size_bytes(), '\0');
    sum.add(std::as_bytes(std::span(header)));
  }
  std::vector<std::byte> buffer(std::size_t{1} << 20);
  for (std::uint64_t offset = 0; offset < file.size_bytes(); offset += buffer.size()) {
    const auto count = std::min<std::uint64_t>(buffer.size(), file.size_bytes() - offset);
    const auto piece = std::span(buffer).first(count);
    file.read(offset, piece);
    sum.add(piece);
  }
  return sum.finish_as_hex() == hash;
}

std::string sha256_of(std::span<const std::span<const std::byte>> parts) {
  digest sum(EVP_sha256());
  for (const std::span<const std::byte> part : parts) {
    sum.add(part);
  }
  return sum.finish_as_hex();
}

}  // namespace troupe
