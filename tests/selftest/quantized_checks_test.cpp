#include <algorithm>
#include <cmath>

#include "base/quantized_source.hpp"
#include "tests/selftest/altered_backend.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;
using namespace troupe::test;

namespace {

using row_fault = void (*)(const quantized_rows::row_to_write&);

/// Without a fault of its rows, it loses the order of its inputs.
class misread_source final : public quantized_source {
public:
  misread_source(std::shared_ptr<const quantized_source> sound, row_fault fault)
      : sound_(std::move(sound)), fault_(fault) {}

  quantization format() const override { return sound_->format(); }

  std::span<const int> input_order() const override {
    return fault_ != nullptr ? sound_->input_order() : std::span<const int>();
  }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    sound_->read(first_row, count, into);
    for (int row = 0; fault_ != nullptr && row < count; ++row) {
      fault_(into.row(row));
    }
  }

private:
  std::shared_ptr<const quantized_source> sound_;
  row_fault fault_;
};

alterations misreading(row_fault fault) {
  return {.matrix =
              [fault](matrix_source& source) {
                for (stored_tensor& part : source.parts) {
                  part.quantized = std::make_shared<misread_source>(part.quantized, fault);
                }
              },
          .has_narrow_tensors = true};
}

alterations after(std::string_view operation, void (*change)(tensor_view)) {
  return {.output = [=](std::string_view name, tensor_view out) {
    if (name == operation) {
      change(out);
    }
  }};
}

bool fails(std::string_view check, const alterations& changes) {
  return !run_check(check, altered_backend(changes), coverage::quick).passed();
}

void clear_last(std::span<std::int8_t> steps) {
  if (!steps.empty()) {
    steps.back() = 0;
  }
}

}  // namespace

TEST_CASE("a wrong bit of a row's last code, or a wrong factor of its last group, is found") {
  CHECK(!fails("quantized_linear", misreading([](const auto&) {})));
  for (const row_fault fault :
       std::initializer_list<row_fault>{[](const auto& row) { row.codes.back() &= 0xfe; },
                                        [](const auto& row) { row.scales.back() *= 1.01F; },
                                        [](const auto& row) { clear_last(row.scale_steps); },
                                        [](const auto& row) { clear_last(row.offset_steps); }}) {
    CHECK(fails("quantized_linear", misreading(fault)));
    CHECK(fails("quantized_embed", misreading(fault)));
  }
}

TEST_CASE("a quantized matrix that loses the order of its inputs is found") {
  for (const char* check : {"quantized_embed", "quantized_linear", "quantized_adapters"}) {
    CAPTURE(check);
    CHECK(fails(check, misreading(nullptr)));
  }
}

TEST_CASE("a quantized product that hides a NaN, or depends on the batch, is found") {
  CHECK(fails("quantized_linear", after("linear", [](tensor_view out) {
                std::replace_if(
                    out.row(0), out.row(out.rows), [](float x) { return std::isnan(x); }, 0.0F);
              })));
  const auto nudge_single_rows = [](tensor_view out) {
    if (out.rows == 1) {
      out.row(0)[0] = std::nextafter(out.row(0)[0], INFINITY);
    }
  };
  CHECK(fails("quantized_invariance", after("linear", nudge_single_rows)));
  CHECK(fails("quantized_experts", after("mix_experts", nudge_single_rows)));
}

TEST_CASE("quantized experts that are off by a tenth are found") {
  CHECK(fails("quantized_experts", after("mix_experts", [](tensor_view out) {
                std::transform(out.row(0), out.row(out.rows), out.row(0),
                               [](float x) { return 1.1F * x; });
              })));
}
