#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/contexts/owned_contexts.hpp"
#include "http/message.hpp"

namespace troupe {

constexpr std::string_view export_content_type = "application/octet-stream";

struct context_call {
  http_request request;
  std::string id;  ///< Of the context that the path names, if it names one.
  const model_set* models = nullptr;
};

/// Turns reach the chat template, which may count on the form that requests' messages are given.
/// Throws `error` for any other.
void check_imported_turns(const std::vector<context_turn>& turns);

std::string context_json(const context_info& context, const served_model& model);

/// The contexts of the model that the call's query names, or else of the first that has its id.
/// Waits for the services, and throws `error`.
owned_contexts contexts_of(const context_call& call);

// These wait for the service, give a reply's JSON, and throw `error`.

std::string answer_list(const context_call& call);
std::string answer_show(const context_call& call);
std::string answer_delete(const context_call& call);
std::string answer_fork(const context_call& call);
std::string answer_rewind(const context_call& call);
std::string answer_import(const context_call& call);

}  // namespace troupe
