#include "model/weight_sources.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "model/interleaved_tensor.hpp"
#include "model/latent_attention.hpp"

namespace troupe {
namespace {

/// Where a projection's modules are.
struct place {
  place(std::string prefix, std::optional<int> expert = {})
      : scope(std::move(prefix)), stacked(expert) {}

  std::string scope;
  std::optional<int> stacked;  ///< The expert, if each module holds them all.
};

class weight_finder {
public:
  weight_finder(const tensor_store& files, const model_spec& spec, std::optional<number_type> type)
      : files_(files), spec_(spec), names_(spec.names), type_(type) {
    const bool is_bare =
        files.contains((spec.encoder ? names_.token_embedding : names_.final_norm) + ".weight");
    prefix_ = is_bare ? "" : names_.prefix;
    for (const name_layout& layout : spec.names.other_layouts) {
      if (files.contains(layout.prefix + names_.final_norm + ".weight")) {
        prefix_ = layout.prefix;
        names_.output = layout.output;
      }
    }
  }

  weight_sources find_all() const {
    weight_sources found;
    // Of two tied matrices, a checkpoint may keep either.
    const std::string embedding = prefix_ + names_.token_embedding;
    const bool only_output = spec_.tied_output && !files_.contains(embedding + ".weight") &&
                             files_.contains(names_.output + ".weight");
    if (!names_.token_embedding.empty()) {
      found.token_embedding = table(only_output ? names_.output : embedding, spec_.embedding_rows);
    }
    if (!names_.position_embedding.empty()) {
      found.position_embedding = positions();
    }
    for (int layer = 0; layer < spec_.layers; ++layer) {
      found.layers.push_back(find_layer(layer));
    }
    found.final_norm = norm(prefix_, names_.final_norm, spec_.hidden_size);
    if (spec_.encoder) {
      find_encoder_parts(*spec_.encoder, found);
    }
    if (spec_.draft_head) {
      find_draft_head_parts(*spec_.draft_head, found);
    }
    // The output matrix may be the embedding too, so the norm before it takes the logits' scale.
    for (float& weight : found.final_norm.weight) {
      weight *= spec_.logit_scale;
    }
    if (!spec_.tied_output && !names_.output.empty()) {
      found.output = table(names_.output, spec_.embedding_rows);
    }
    return found;
  }

private:
  matrix_source positions() const {
    const int offset = spec_.encoder ? spec_.encoder->position_offset : 0;
    matrix_source source = table(prefix_ + names_.position_embedding, offset + spec_.max_positions);
    source.parts.front() = source.parts.front().cut_rows(offset, spec_.max_positions);
    return source;
  }

  void find_encoder_parts(const encoder_spec& encoder, weight_sources& into) const {
    into.token_type_embedding = table(prefix_ + encoder.token_type_embedding, encoder.token_types);
    norm_source latest = norm(prefix_, encoder.embedding_norm, spec_.hidden_size);
    for (int index = 0; index < spec_.layers; ++index) {
      const std::string layer = fmt::format("{}{}{}.", prefix_, names_.layer, index);
      into.layers[index].attention_norm = std::move(latest);
      latest = norm(layer, encoder.closing_norm, spec_.hidden_size);
    }
    into.final_norm = std::move(latest);
  }

  void find_draft_head_parts(const draft_head_spec& head, weight_sources& into) const {
    const int hidden = spec_.hidden_size;
    if (!head.embedding.empty()) {
      into.token_embedding = table(head.embedding, head.target_tokens);
    }
    into.joining = {norm("", head.embedding_norm, hidden), norm("", head.state_norm, hidden),
                    projection(prefix_, {{head.mixer}}, {hidden}, head.mixer_inputs())};
  }

  weight_sources::layer find_layer(int index) const {
    const std::string layer = spec_.draft_head
                                  ? spec_.draft_head->layer
                                  : fmt::format("{}{}{}.", prefix_, names_.layer, index);
    const int hidden = spec_.hidden_size;
    const bool spans = spec_.norms_span_heads;
    weight_sources::layer found{
        .attention_norm = norm(layer, names_.attention_norm, hidden),
        .qkv = projection(layer, names_.qkv, spec_.qkv_rows(), spec_.qkv_inputs()),
        .query_norm = norm(layer, names_.query_norm, spans ? spec_.query_size() : spec_.head_size),
        .key_norm = norm(layer, names_.key_norm, spans ? spec_.kv_size() : spec_.head_size),
        .attention_output = projection(layer, names_.attention_output, {hidden},
                                       spec_.heads * spec_.attended_head_size()),
        .attention_output_norm = norm(layer, names_.attention_output_norm, hidden),
        .feed_forward_norm = norm(layer, names_.feed_forward_norm, hidden),
        .down_norm = norm(layer, names_.down_norm, hidden)};
    if (!names_.sinks.empty()) {
      found.sinks = read_floats(tensor(layer + names_.sinks, {spec_.heads}));
    }
    if (spec_.is_latent()) {
      found.latent = find_latent(layer);
    }
    const bool is_mixture = spec_.has_experts(index);
    if (const int inner = spec_.dense_size(index); inner > 0) {
      found.up = up(layer, is_mixture ? names_.experts.shared_up : names_.up, inner);
      found.down =
          projection(layer, is_mixture ? names_.experts.shared_down : names_.down, {hidden}, inner);
    }
    if (is_mixture) {
      find_experts(layer, found);
    }
    return found;
  }

  weight_sources::latent_parts find_latent(const std::string& layer) const {
    const latent_names& names = names_.latent;
    const latent_spec& latent = spec_.latent;
    const int hidden = spec_.hidden_size;
    weight_sources::latent_parts found{
        .key_down =
            in_rotating_order(projection(layer, names.key_down, {spec_.head_size}, hidden), spec_),
        .key_norm = norm(layer, names.key_norm, latent.size)};
    if (latent.query_rank > 0) {
      found.query_down = projection(layer, names.query_down, {latent.query_rank}, hidden);
      found.query_norm = norm(layer, names.query_norm, latent.query_rank);
    }
    const int rows = spec_.heads * (latent.fixed_size + latent.value_size);
    const stored_tensor up = tensor(layer + names.key_up + ".weight", {rows, latent.size});
    for (int head = 0; head < spec_.heads; ++head) {
      found.absorbed_keys.push_back(with_type(absorbed_keys(up, head, spec_)));
      found.absorbed_values.push_back(with_type(absorbed_values(up, head, spec_)));
    }
    return found;
  }

  void find_experts(const std::string& layer, weight_sources::layer& into) const {
    const expert_names& names = names_.experts;
    const int count = spec_.experts.routing.experts;
    const int hidden = spec_.hidden_size;
    into.router = names.shared_gate.empty()
                      ? projection(layer, {{names.router}, names.router_has_bias}, {count}, hidden)
                      : projection(layer, {{names.router, names.shared_gate}}, {count, 1}, hidden);
    if (!names.choice_bias.empty()) {
      into.choice_bias = read_floats(tensor(layer + names.choice_bias, {count}));
    }
    for (int expert = 0; expert < count; ++expert) {
      const place where = names.expert.empty()
                              ? place(layer, expert)
                              : place(fmt::format("{}{}{}.", layer, names.expert, expert));
      into.experts_up.push_back(up(where, names.up, spec_.experts.size));
      into.experts_down.push_back(projection(where, names.down, {hidden}, spec_.experts.size));
    }
    for (auto* stack : {&into.experts_up, &into.experts_down}) {
      if (!std::ranges::all_of(*stack,
                               [&](auto& each) { return each.type == stack->front().type; })) {
        throw error(fmt::format("the experts of {} are of different types; give --dtype", layer));
      }
    }
  }

  stored_tensor tensor(const std::string& name, const std::vector<std::int64_t>& shape) const {
    return shaped_tensor(files_, name, shape);
  }

  norm_source norm(const std::string& scope, const std::string& name, int size) const {
    if (name.empty()) {
      return {};
    }
    // The first BERTs keep TensorFlow's names.
    const bool is_old = files_.contains(scope + name + ".gamma");
    norm_source found{
        .weight = read_floats(tensor(scope + name + (is_old ? ".gamma" : ".weight"), {size}))};
    if (spec_.norms_add_one) {
      for (float& weight : found.weight) {
        weight += 1;
      }
    }
    if (spec_.norm == norm_kind::layer) {
      found.bias = read_floats(tensor(scope + name + (is_old ? ".beta" : ".bias"), {size}));
    }
    return found;
  }

  matrix_source table(const std::string& name, int rows) const {
    return with_type({.parts = {tensor(name + ".weight", {rows, spec_.hidden_size})}});
  }

  matrix_source up(const place& where, const projection_names& names, int inner) const {
    matrix_source source =
        projection(where, names, std::vector<int>(spec_.gated ? 2 : 1, inner), spec_.hidden_size);
    source.gated = spec_.gated;
    return source;
  }

  /// `rows` has an entry for each projection; a single module holds them all.
  matrix_source projection(const place& where, const projection_names& names,
                           const std::vector<int>& rows, int inputs) const {
    if (where.stacked && names_.experts.interleaved) {
      return interleaved(where.scope + names.modules.front(), *where.stacked, rows, inputs);
    }
    const bool is_fused = names.modules.size() == 1;
    const int all_rows = std::accumulate(rows.begin(), rows.end(), 0);
    matrix_source source{.transposed =
                             is_transposed(where.scope + names.modules.front() + ".weight")};
    for (std::size_t part = 0; part < rows.size(); ++part) {
      const std::string module = where.scope + names.modules.at(is_fused ? 0 : part);
      const int module_rows = is_fused ? all_rows : rows[part];
      const int first = is_fused ? source.rows() : 0;
      const stored_tensor whole = matrix(module + ".weight", where.stacked, module_rows, inputs);
      source.parts.push_back(source.transposed ? whole.cut_columns(first, rows[part])
                                               : whole.cut_rows(first, rows[part]));
      if (names.has_bias) {
        const auto bias = read_floats(bias_of(module + ".bias", where.stacked, module_rows));
        std::copy_n(bias.begin() + first, rows[part], std::back_inserter(source.bias));
      }
    }
    return with_type(std::move(source));
  }

  matrix_source interleaved(const std::string& module, int expert, const std::vector<int>& rows,
                            int inputs) const {
    const auto parts = static_cast<int>(rows.size());
    const int all_rows = parts * rows.front();
    matrix_source source{.transposed = !files_.contains(module + ".weight")};
    const stored_tensor whole = source.transposed
                                    ? matrix(module, expert, inputs, all_rows)
                                    : matrix(module + ".weight", expert, all_rows, inputs);
    stored_tensor biases = tensor(module + "_bias", {spec_.experts.routing.experts, all_rows});
    biases = biases.cut_rows(expert, 1);
    for (int part = 0; part < parts; ++part) {
      source.parts.push_back(source.transposed ? every_nth_column(whole, part, parts)
                                               : every_nth_row(whole, part, parts));
      std::ranges::copy(read_floats(every_nth_column(biases, part, parts)),
                        std::back_inserter(source.bias));
    }
    return with_type(std::move(source));
  }

  stored_tensor matrix(const std::string& name, std::optional<int> stacked, std::int64_t rows,
                       std::int64_t inputs) const {
    if (!stacked) {
      return is_transposed(name) ? tensor(name, {inputs, rows}) : tensor(name, {rows, inputs});
    }
    const int experts = spec_.experts.routing.experts;
    stored_tensor stack = tensor(name, {experts, rows, inputs});
    stack.shape = {experts * rows, inputs};
    return stack.cut_rows(*stacked * rows, rows);
  }

  stored_tensor bias_of(const std::string& name, std::optional<int> stacked, int rows) const {
    return stacked ? tensor(name, {spec_.experts.routing.experts, rows}).cut_rows(*stacked, 1)
                   : tensor(name, {rows});
  }

  /// Quantized weights always have a row per output.
  bool is_transposed(const std::string& name) const {
    return names_.transposed && files_.tensor(name).quantized == nullptr;
  }

  matrix_source with_type(matrix_source source) const {
    number_type stored = source.parts.front().type;
    for (const auto& part : source.parts) {
      stored = part.type == stored ? stored : number_type::f32;
    }
    source.type = type_.value_or(stored);
    return source;
  }

  const tensor_store& files_;
  const model_spec& spec_;
  weight_names names_;
  std::optional<number_type> type_;
  std::string prefix_;
};

}  // namespace

std::size_t weight_sources::size_bytes() const {
  std::size_t total = 0;
  for_each_matrix(*this,
                  [&](const matrix_source& each, matrix_place) { total += each.size_bytes(); });
  return total;
}

stored_tensor shaped_tensor(const tensor_store& files, const std::string& name,
                            const std::vector<std::int64_t>& shape) {
  stored_tensor found = files.tensor(name);
  if (found.shape != shape) {
    throw error(
        fmt::format("the tensor {} has the shape [{}], but the config calls for [{}]; "
                    "the files belong to different models",
                    name, fmt::join(found.shape, ", "), fmt::join(shape, ", ")));
  }
  return found;
}

weight_sources find_weights(const tensor_store& files, const model_spec& spec,
                            std::optional<number_type> type) {
  return weight_finder(files, spec, type).find_all();
}

}  // namespace troupe
