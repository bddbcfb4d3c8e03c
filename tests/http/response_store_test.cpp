#include "http/responses/store.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the store forgets its oldest responses, and counts the turns that are continued") {
  constexpr std::size_t limit_bytes = 35'000;
  const std::string large(10'000, 'x');
  response_store store(limit_bytes);
  store.add("a", large, nullptr, large);
  store.add("b", large, store.turn_to_continue("a"), "1");
  CHECK(store.response_json("a") == large);
  store.add("c", large, store.turn_to_continue("b"), "2");
  CHECK_THAT(error_of([&] { store.response_json("a"); }), mentions("no stored response"));
  CHECK(conversation_until(*store.turn_to_continue("c")) == large + ",1,2");
  CHECK(store.size_bytes() > 3 * large.size());
  CHECK(store.size_bytes() <= limit_bytes);
  store.remove("b");
  store.remove("c");
  CHECK(store.size_bytes() == 0);
}

TEST_CASE("a long chain takes memory in proportion to its length, and goes without recursion") {
  constexpr std::size_t turns = 100'000;
  response_store store;
  store.add("0", "{}", nullptr, "{}");
  for (std::size_t turn = 1; turn < turns; ++turn) {
    const std::string previous = std::to_string(turn - 1);
    store.add(std::to_string(turn), "{}", store.turn_to_continue(previous), "{}");
    store.remove(previous);
  }
  CHECK(store.size_bytes() < 300 * turns);
  store.remove(std::to_string(turns - 1));
  CHECK(store.size_bytes() == 0);
}

}  // namespace
}  // namespace troupe::test
