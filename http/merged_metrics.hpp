#pragma once

#include <span>
#include <string>

namespace troupe {

/// Joins texts in Prometheus' format into one, in which each family stands once, with the series of
/// all. Of a series that several have, such as one of the process, the first value counts.
std::string merge_metrics(std::span<const std::string> texts);

}  // namespace troupe
