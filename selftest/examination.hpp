#pragma once

#include <vector>

#include "selftest/checks.hpp"
#include "selftest/model_shape.hpp"
#include "selftest/table.hpp"

namespace troupe::selftest {

/// One check under way: what it examines, and the worst that it has found. NaN fails every
/// comparison.
class examination {
public:
  examination(backend_factory open, coverage extent);

  const backend_factory& device() const { return device_; }
  const backend_factory& twin() const { return twin_; }
  bool is_full() const { return extent_ == coverage::full; }

  /// For the checks of whole steps, which an emulated GPU can afford in only one.
  std::vector<number_type> step_types() const {
    using enum number_type;
    return is_full() ? std::vector{bf16, f16, f32} : std::vector{bf16};
  }
  bool is_accelerator() const { return device_()->is_accelerator(); }
  model_shape real_model() const { return model_shape_for(is_accelerator()); }

  /// Names the comparisons that follow.
  void begin_case(std::string name) { case_ = std::move(name); }

  void expect_near(const table& actual, const table& expected, const table& bounds);
  void expect_equal(const table& actual, const table& expected);
  void expect(bool holds, std::string_view otherwise);

  const check_result& result() const { return result_; }

private:
  /// Counts a comparison, and says whether it is the worst so far.
  bool note(double error, double bound);

  backend_factory device_;
  backend_factory twin_;
  coverage extent_;
  std::string case_ = "at the start";
  double worst_share_ = -1;  ///< Of its bound.
  check_result result_;
};

}  // namespace troupe::selftest
