#pragma once

#include <new>

#include "base/error.hpp"

namespace troupe {

/// Calls `work`, and gives what it throws as a value. That has no message if all went well.
template <class Work>
error_info failure_of(const Work& work) {
  try {
    work();
  } catch (const error& cause) {
    return cause.info();
  } catch (const std::bad_alloc&) {
    return {error_kind::unavailable, "out of memory; free some, or choose a smaller model"};
  } catch (const std::exception& cause) {
    return {error_kind::internal, cause.what()};
  }
  return {};
}

}  // namespace troupe
