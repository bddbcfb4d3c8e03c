#include <algorithm>
#include <cmath>

#include "tests/selftest/altered_backend.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;
using namespace troupe::test;

namespace {

/// The failing case, or "" if the check passes.
std::string fault_in(std::string_view check, const alterations& changes) {
  const check_result result = run_check(check, altered_backend(changes), coverage::quick);
  return result.passed() ? "" : result.worst_case;
}

}  // namespace

TEST_CASE("attention with a wrong cap, or without its sinks, is found") {
  const auto found = [](void (*change)(attention_params&)) {
    return fault_in("caps_and_sinks", {.attention = change});
  };
  CHECK_THAT(found([](attention_params& params) { params.soft_cap *= 1.01F; }), mentions("capped"));
  CHECK_THAT(found([](attention_params& params) { params.sinks = nullptr; }), mentions("sinks"));
}

TEST_CASE("a span that is causal, or ends one position early, is found") {
  CHECK_THAT(fault_in("spans", {.step = [](batch& step, bool) { step.last_seen.clear(); }}),
             mentions("a span"));
  const auto shorten = [](batch& step, bool) {
    std::ranges::transform(step.last_seen, step.positions, step.last_seen.begin(),
                           [](int last, int own) { return std::max(last - 1, own); });
  };
  CHECK_THAT(fault_in("spans", {.step = shorten}), mentions("a span"));
}

TEST_CASE("an embedding that ignores the tokens' types is found") {
  CHECK_THAT(fault_in("embed", {.step = [](batch& step, bool) { step.token_types.clear(); }}),
             mentions("token types"));
}

TEST_CASE("latent keys without their norm or their rotation are found") {
  const auto found = [](void (*change)(head_params&)) {
    return fault_in("latent_attention", {.heads = change});
  };
  CHECK_THAT(found([](head_params& heads) { heads.key_norm = {}; }), mentions("latent"));
  CHECK_THAT(found([](head_params& heads) { heads.rotations = {}; }), mentions("latent"));
}

TEST_CASE("a last bit in the last head's product is found") {
  const auto nudge = [](std::string_view operation, tensor_view out) {
    if (float& last = out.row(out.rows)[-1]; operation == "linear_by_head") {
      last = std::nextafter(last, INFINITY);
    }
  };
  CHECK_THAT(fault_in("linear_by_head", {.output = nudge}), mentions("heads"));
}
