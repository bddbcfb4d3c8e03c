#include "engine/turn_order.hpp"

#include "tests/support/catch.hpp"

using namespace troupe;
using namespace std::chrono_literals;

namespace {

constexpr time_point start(1h);
constexpr duration tick = 50us;

/// Steps from `arrival` on, with a pause to plan after each.
struct busy_model {
  duration step;
  duration arrival{};
  duration pause = 200us;

  duration computed{};
  duration longest_wait{};
  time_point wants_at = start + arrival;
  std::optional<time_point> step_ends;
};

void run(std::vector<busy_model>& models, duration span) {
  turn_order order(static_cast<int>(models.size()));
  int most_at_once = 0;
  for (time_point now = start; now < start + span; now += tick) {
    int at_once = 0;
    for (int index = 0; busy_model & model : models) {
      if (model.step_ends && now >= *model.step_ends) {
        order.leave(index, now);
        model.step_ends.reset();
        model.wants_at = now + model.pause;
      }
      ++index;
    }
    for (int index = 0; busy_model & model : models) {
      if (!model.step_ends && now >= model.wants_at && !order.ask(index, now)) {
        model.step_ends = now + model.step;
        model.longest_wait = std::max(model.longest_wait, now - model.wants_at);
      }
      model.computed += model.step_ends ? tick : 0us;
      at_once += static_cast<int>(model.step_ends.has_value());
      ++index;
    }
    most_at_once = std::max(most_at_once, at_once);
  }
  CHECK(most_at_once == 1);
}

}  // namespace

TEST_CASE("busy models get equal time, however long their steps are") {
  std::vector<busy_model> models = {{100ms}, {5ms}, {20ms}};
  run(models, 6s);
  for (const busy_model& model : models) {
    CHECK(model.computed > 1850ms);
    CHECK(model.computed < 2150ms);
  }
}

TEST_CASE("a model beside an idle one never waits") {
  std::vector<busy_model> models = {{5ms}, {5ms, 1h}};
  run(models, 1s);
  CHECK(models[0].longest_wait == 0s);
  CHECK(models[0].computed > 950ms);
}

TEST_CASE("a model earns nothing while it is idle") {
  std::vector<busy_model> models = {{5ms}, {5ms, 2s}};
  run(models, 3s);
  CHECK(models[1].computed > 450ms);
  CHECK(models[1].computed < 520ms);
  CHECK(models[0].longest_wait < 40ms);
}

TEST_CASE("a model that is seldom asked waits for little more than a step, and leaves the rest") {
  std::vector<busy_model> models = {{50ms}, {1ms, 10ms, 200ms}};
  run(models, 3s);
  CHECK(models[1].computed >= 10ms);
  CHECK(models[1].longest_wait < 60ms);
  CHECK(models[0].computed > 2900ms);
}

TEST_CASE("a model that hangs holds up the others only once") {
  turn_order order(2);
  REQUIRE(!order.ask(0, start));
  const time_point overdue = start + turn_order::longest_turn;
  CHECK((order.ask(1, start + 1s) == overdue));
  REQUIRE(!order.ask(1, overdue));
  order.leave(1, overdue + 1s);
  CHECK(!order.ask(1, overdue + 2s));
}
