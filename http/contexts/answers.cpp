#include "http/contexts/answers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parse_number.hpp"
#include "engine/exports/reader.hpp"
#include "engine/pooled_sequences.hpp"
#include "http/contexts/requests.hpp"
#include "http/json_writer.hpp"
#include "http/openai/models.hpp"
#include "http/openai/prompts.hpp"

namespace troupe {
namespace {

/// A context belongs to an adapter's contents, which may have several names by now, or none.
void write_model_of(json_writer& writer, const context_info& context, const served_model& model) {
  if (context.adapter.empty()) {
    writer.text(model.names.front());
    return;
  }
  const std::vector<adapter_lease> all = adapters_of(model);
  const auto found = std::ranges::find(all, context.adapter, &served_adapter::digest);
  found != all.end() ? writer.text((*found)->name) : writer.null();
}

/// Leaves the object open.
json_writer& begin_context(json_writer& writer, const context_info& context,
                           const served_model& model) {
  writer.begin_object().key("id").text(context.id).key("object").text("context");
  write_model_of(writer.key("model"), context, model);
  writer.key("tokens").integer(context.tokens).key("window");
  if (const token_window& window = context.window; window.is_set()) {
    writer.begin_object().key("keep").integer(window.keep).key("size").integer(window.size);
    writer.key("dropped").integer(window.dropped).end_object();
  } else {
    writer.null();
  }
  writer.key("ttl_s");
  return context.time_left == duration::zero() ? writer.null()
                                               : writer.number(to_seconds(context.time_left));
}

json_document read_body(const context_call& call) {
  return json_document(call.request.body.empty() ? std::string_view("{}") : call.request.body);
}

owned_contexts contexts_of(const context_call& call, const field& body) {
  const field name = body["model"];
  if (call.models->all().size() > 1 && name && !name.text().empty()) {
    return {call.models->named(name.text()), call.request.owner};
  }
  return contexts_of(call);
}

/// A model that has stopped has none.
bool has_context(owned_contexts contexts, const std::string& id) {
  try {
    contexts.show(id);
    return true;
  } catch (const error&) {
    return false;
  }
}

/// An import's fields come in its query. As JSON, they pass the same checks as a body's.
json_document read_query(std::string_view query) {
  std::string out;
  json_writer writer(out);
  writer.begin_object();
  for (const std::string_view name : {"id", "model", "window"}) {
    if (const auto value = find_parameter(query, name)) {
      writer.key(name).text(*value);
    }
  }
  if (const auto value = find_parameter(query, "ttl_s")) {
    const std::optional<double> seconds = parse_number<double>(*value);
    writer.key("ttl_s");
    seconds&& std::isfinite(*seconds) ? writer.number(*seconds) : writer.text(*value);
  }
  writer.end_object();
  return json_document(out);
}

}  // namespace

void check_imported_turns(const std::vector<context_turn>& turns) {
  try {
    for (std::size_t index = 0; index < turns.size(); ++index) {
      const std::string name = fmt::format("turns[{}]", index);
      const json_document variables(turns[index].variables_json, name + ".chat_template_kwargs");
      if (turns[index].messages_json.empty()) {
        continue;
      }
      const auto given = json_document::of_array(turns[index].messages_json, name);
      const auto normal = json_document::of_array(read_messages(given.root()), name);
      if (given.root().to_json() != normal.root().to_json()) {
        given.root().refuse("is not in the form in which Troupe keeps messages");
      }
    }
  } catch (const error& failure) {
    throw error(fmt::format("the export is malformed: {}", failure.what()));
  }
}

std::string context_json(const context_info& context, const served_model& model) {
  std::string out;
  json_writer writer(out);
  begin_context(writer, context, model).end_object();
  return out;
}

owned_contexts contexts_of(const context_call& call) {
  const auto all = call.models->all();
  const std::string& owner = call.request.owner;
  if (all.size() == 1) {
    return {all.front(), owner};
  }
  if (const auto name = find_parameter(call.request.query, "model"); name && !name->empty()) {
    return {call.models->named(*name), owner};
  }
  const auto home = std::ranges::find_if(
      all, [&](const hosted_model& each) { return has_context({each, owner}, call.id); });
  return {home == all.end() ? all.front() : *home, owner};
}

std::string answer_list(const context_call& call) {
  std::string out;
  json_writer writer(out);
  writer.begin_object().key("object").text("list").key("data").begin_array();
  for (const hosted_model& each : call.models->all()) {
    for (const context_info& context : owned_contexts(each, call.request.owner).list()) {
      begin_context(writer, context, each.service->model()).end_object();
    }
  }
  writer.end_array().end_object();
  return out;
}

std::string answer_show(const context_call& call) {
  owned_contexts contexts = contexts_of(call);
  const shown_context shown = contexts.show(call.id);
  std::string out;
  json_writer writer(out);
  begin_context(writer, shown.info, contexts.model());
  writer.key("token_ids").tokens(shown.tokens).end_object();
  return out;
}

std::string answer_delete(const context_call& call) {
  contexts_of(call).remove(call.id);
  std::string out;
  json_writer writer(out);
  writer.begin_object().key("id").text(call.id).key("object").text("context");
  writer.key("deleted").raw("true").end_object();
  return out;
}

std::string answer_fork(const context_call& call) {
  const json_document body = read_body(call);
  owned_contexts contexts = contexts_of(call, body.root());
  for (const char* name : {"cache_salt", "window"}) {
    if (const field given = body.root()[name]) {
      given.refuse("cannot be set, because a fork keeps that of its origin; leave it out");
    }
  }
  const context_label label = read_context_label(body.root());
  return context_json(contexts.fork(call.id, label), contexts.model());
}

std::string answer_rewind(const context_call& call) {
  const json_document body = read_body(call);
  owned_contexts contexts = contexts_of(call, body.root());
  const int tokens = *body.root()["tokens"].required().integer(0, std::numeric_limits<int>::max());
  return context_json(contexts.rewind(call.id, tokens), contexts.model());
}

std::string answer_import(const context_call& call) {
  const json_document query = read_query(call.request.query);
  owned_contexts contexts(call.models->requested_in(query.root()), call.request.owner);
  const served_model& model = contexts.model();
  check_generates(model);
  if (check_requested_model(query.root(), model)) {
    query.root()["model"].refuse("names an adapter, but an export holds KV of the model itself");
  }
  if (const field window = query.root()["window"]) {
    window.refuse("cannot be set, because an import keeps that of its export; leave it out");
  }
  const context_label label = read_context_label(query.root());
  checked_export found = check_export(call.request.body, model);
  check_imported_turns(found.content.turns);
  const context_info made = contexts.import(
      label, std::move(found.content), found.kv_tokens,
      [&](int index, std::span<std::byte> into) { found.fill_block(model.kv, index, into); });
  return context_json(made, model);
}

}  // namespace troupe
