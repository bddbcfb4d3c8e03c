#include "http/contexts/owned_contexts.hpp"

#include <fmt/core.h>

#include "base/owned_id.hpp"

namespace troupe {
namespace {

context_info as_shown(context_info context) {
  context.id.resize(without_owner(context.id).size());
  return context;
}

}  // namespace

void owned_contexts::claim(generation_request& request) const {
  request.owner = owner_;
  if (!request.context.empty()) {
    request.context =
        request.appends ? id_to_change(request.context, "append") : id_to_read(request.context);
  }
  if (request.new_context) {
    request.new_context = label_to_make(*request.new_context);
  }
}

std::vector<context_info> owned_contexts::list() {
  std::vector<context_info> visible;
  for (const context_info& context : all_.list()) {
    if (context_info shown = as_shown(context); id_to_read(shown.id) == context.id) {
      visible.push_back(std::move(shown));
    }
  }
  return visible;
}

shown_context owned_contexts::show(const std::string& id) {
  shown_context found = all_.show(id_to_read(id));
  return {as_shown(std::move(found.info)), std::move(found.tokens)};
}

context_info owned_contexts::fork(const std::string& id, const context_label& copy) {
  return as_shown(all_.fork(id_to_read(id), label_to_make(copy)));
}

context_info owned_contexts::rewind(const std::string& id, int tokens) {
  return as_shown(all_.rewind(id_to_change(id, "context"), tokens));
}

void owned_contexts::remove(const std::string& id) {
  all_.remove(id_to_change(id, "context"));
}

std::unique_ptr<held_context> owned_contexts::hold(const std::string& id) {
  return all_.hold(id_to_read(id));
}

context_info owned_contexts::import(const context_label& label, context_content content,
                                    int kv_tokens, const block_filler& fill) {
  return as_shown(all_.import(label_to_make(label), std::move(content), kv_tokens, fill));
}

bool owned_contexts::is_operators(const std::string& id) const {
  return !owner_.empty() && home_.named_contexts.contains(id);
}

std::string owned_contexts::id_to_read(const std::string& id) const {
  return is_operators(id) ? id : owned_id(id, owner_);
}

std::string owned_contexts::id_to_change(const std::string& id, const char* param) const {
  if (is_operators(id)) {
    throw error(error_kind::conflict,
                fmt::format("the context '{}' comes from --contexts, so no key can change or "
                            "replace it; fork it under another id",
                            id),
                param);
  }
  return owned_id(id, owner_);
}

context_label owned_contexts::label_to_make(const context_label& label) const {
  return {id_to_change(label.id, "id"), label.lifetime};
}

}  // namespace troupe
