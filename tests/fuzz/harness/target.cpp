#include "tests/fuzz/harness/target.hpp"

#include "base/error.hpp"

namespace troupe::fuzz {

bool accepts(const target& subject, std::string_view input) {
  try {
    subject.run(input);
    return true;
  } catch (const error& refusal) {
    if (refusal.info().kind == error_kind::internal || refusal.info().message.empty()) {
      throw;
    }
    return false;
  }
}

std::size_t take_choice(std::string_view& input, std::size_t count) {
  if (input.empty()) {
    return 0;
  }
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte % count;
}

std::string choices(std::initializer_list<std::size_t> indices) {
  return {indices.begin(), indices.end()};
}

}  // namespace troupe::fuzz
