#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

class field;
class generation_service;

struct hosted_model {
  generation_service* service = nullptr;
  std::set<std::string> named_contexts;  ///< The ids of those that the operator has made.
};

/// The models of one server, in the order of its command line. Any thread may call.
class model_set {
public:
  explicit model_set(std::vector<hosted_model> models) : models_(std::move(models)) {}
  /// Implicit, since a service is a set of one.
  model_set(generation_service& only) : models_{{&only, {}}} {}

  std::span<const hosted_model> all() const { return models_; }

  /// The one that has this name, or an adapter of it. Null if there is none.
  const hosted_model* find(std::string_view name) const;
  /// Throws `error` instead.
  const hosted_model& named(std::string_view name) const;

  // These give the first for a body without `model`. They leave a malformed body to whoever reads
  // it next, and so any body if there is only one model.

  const hosted_model& requested_in(const field& body) const;
  /// It parses, so it is not for the I/O thread.
  const hosted_model& requested_in(std::string_view body) const;

  /// Why one of them cannot generate; empty if all can.
  std::string fault() const;
  /// In Prometheus' text format.
  std::string metrics() const;

private:
  std::vector<hosted_model> models_;
};

}  // namespace troupe
