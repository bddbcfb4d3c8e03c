#include "text/tokenizer/byte_tokens.hpp"

#include <fmt/core.h>

#include <charconv>

namespace troupe {

std::optional<std::vector<token_id>> find_byte_tokens(const vocabulary& tokens,
                                                      std::string_view bytes) {
  std::vector<token_id> found;
  for (const char byte : bytes) {
    const auto token = tokens.find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    if (!token) {
      return std::nullopt;
    }
    found.push_back(*token);
  }
  return found;
}

std::optional<char> byte_of_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) {
    return std::nullopt;
  }
  unsigned byte = 0;
  const char* end = &spelling.back();
  if (std::from_chars(end - 2, end, byte, 16).ptr != end) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

}  // namespace troupe
