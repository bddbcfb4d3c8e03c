#include "engine/message_parts.hpp"

#include <nlohmann/json.hpp>
#include <string>

namespace troupe {
namespace {

bool is_blank(const json& content) {
  return content.is_string() && content.get_ref<const std::string&>().empty();
}

}  // namespace

json as_parts(json content) {
  return content.is_string() ? json::array({{{"type", "text"}, {"text", std::move(content)}}})
                             : std::move(content);
}

json joined(json first, std::string_view gap, json second) {
  if (is_blank(first) || is_blank(second)) {
    return is_blank(first) ? std::move(second) : std::move(first);
  }
  if (first.is_string() && second.is_string()) {
    first.get_ref<std::string&>().append(gap).append(second.get_ref<std::string&>());
    return first;
  }
  json parts = as_parts(std::move(first));
  for (json more : {json(gap), std::move(second)}) {
    for (json& part : is_blank(more) ? json::array() : as_parts(std::move(more))) {
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

}  // namespace troupe
