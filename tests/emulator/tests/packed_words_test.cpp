#include "tests/emulator/device/intrinsics.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;

TEST_CASE("a multiply-add of pairs rounds once, and keeps subnormal numbers") {
  // 1.5 * (1 + 1 ulp) is a tie, which goes to the even number, unless the least bit is taken away.
  CHECK(emulator::multiply_add_pairs(number_type::f16, 0x3e00'3e00, 0x3c01'3c01, 0x8001'0000) ==
        0x3e01'3e02);
  CHECK(emulator::multiply_add_pairs(number_type::bf16, 0x3fc0'3fc0, 0x3f81'3f81, 0x8001'0000) ==
        0x3fc1'3fc2);
  // 2^-133 and 2^-129, times 2^120.
  CHECK(emulator::multiply_add_pairs(number_type::bf16, 0x0001'0010, 0x7b80'7b80, 0) ==
        0x3900'3b00);
}

TEST_CASE("a permutation picks bytes or their signs, by its four lowest nibbles") {
  CHECK(emulator::permute_bytes(0x33221100, 0x77665544, 0xffff'7250) == 0x77225500);
  CHECK(emulator::permute_bytes(0x00007f80, 0, 0x1098) == 0x7f8000ff);
}
