#include "model/interleaved_tensor.hpp"

#include <cstring>

#include "base/matrix_source.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;

namespace {

/// Each f32 is its own index. A read past the last fails the test.
class counting_numbers final : public byte_source {
public:
  static constexpr std::size_t count = 26;

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    REQUIRE(offset + into.size() <= count * sizeof(float));
    for (std::size_t done = 0; done < into.size(); done += sizeof(float)) {
      const std::size_t index = (offset + done) / sizeof(float);
      const auto value = static_cast<float>(index);
      std::memcpy(&into[done], &value, sizeof(float));
    }
  }
};

}  // namespace

TEST_CASE("interleaved rows and columns are told apart, and can be cut like any others") {
  using floats = std::vector<float>;
  const stored_tensor whole{.shape = {4, 6},
                            .source = std::make_shared<counting_numbers>(),
                            .offset_bytes = 2 * sizeof(float)};
  CHECK(read_floats(every_nth_row(whole, 1, 2)) ==
        floats{8, 9, 10, 11, 12, 13, 20, 21, 22, 23, 24, 25});
  CHECK(read_floats(every_nth_row(whole, 0, 2).cut_columns(3, 2)) == floats{5, 6, 17, 18});
  CHECK(read_floats(every_nth_column(whole, 1, 2).cut_rows(2, 2)) ==
        floats{15, 17, 19, 21, 23, 25});
  CHECK(read_floats(every_nth_column(whole, 0, 2).cut_columns(1, 1)) == floats{4, 10, 16, 22});
}
