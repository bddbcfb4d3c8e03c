#include "cli/device_loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/format_bytes.hpp"
#include "base/log.hpp"
#include "cli/draft_plan.hpp"
#include "cli/model_files.hpp"
#include "cli/model_weighing.hpp"
#include "cli/pooling_flags.hpp"
#include "cli/rank_loader.hpp"
#include "cli/request_side.hpp"
#include "cli/weight_choice.hpp"
#include "model/layer_grouping.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {
namespace {

void check_support(const serve_options& options, const device_stock& devices,
                   const std::filesystem::path& place) {
  const auto files = open_model_files(place);
  check_layout(options, read_spec(options, *files), devices);
  choose_quantization(options.quantization, *files);
  // The download reports a missing one, with the repository's name.
  if (files->has_tokenizer()) {
    files->read_tokenizer();
  }
}

/// The ranks that share a sum decide where it is rounded.
std::string arithmetic_of(const model_spec& spec, const std::vector<rank_plan>& plans,
                          const kv_shape& kv, const backend& device, const team_layout& layout) {
  std::string text =
      fmt::format("weights {}; kv {}; blocks of {}; {}", name_of(plans.front().weights.type()),
                  name_of(kv.type), kv.block_tokens, device.arithmetic());
  if (layout.team.size() > 1) {
    text += fmt::format("; heads on {} ranks, {} on {}", layout.team.tensor_ranks,
                        layout.deals_experts ? "experts" : "columns", layout.team.size());
  }
  if (spec.rounds_embedding_scale) {
    text += fmt::format("; embeddings times {}", spec.embedding_scale);
  }
  std::vector<const weight_sources*> shares(layout.team.size());
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    shares[rank] = &plans[rank].weights;
  }
  if (const std::string digest = quantization_digest(shares); !digest.empty()) {
    text += "; quantized as " + digest;
  }
  return text;
}

device_stock take_stock(const std::vector<std::unique_ptr<backend>>& devices, int most_ranks) {
  const backend& first = *devices.front();
  device_stock stock{first.is_accelerator(), most_ranks};
  for (const auto& device : devices) {
    // The ranks of a replica each draw its tokens, and have to draw the same ones.
    if (device->arithmetic() != first.arithmetic()) {
      throw error(
          fmt::format("{} and {} round differently; choose GPUs of one kind with "
                      "CUDA_VISIBLE_DEVICES",
                      first.description(), device->description()));
    }
    stock.memory.push_back(device->memory());
  }
  // The size of a step follows from this, and has to be the same everywhere.
  const auto least = std::ranges::min(stock.memory, {}, &memory_status::total_bytes).total_bytes;
  for (memory_status& memory : stock.memory) {
    memory.total_bytes = least;
  }
  return stock;
}

speculation_settings settle_speculation(const speculation_options& wanted, const model_spec& spec,
                                        const std::optional<draft_plan>& draft) {
  const draft_method usual = spec.pooling ? draft_method::none : draft_method::ngram;
  return {.method = draft ? draft->method : wanted.method.value_or(usual),
          .most_tokens = wanted.most_tokens,
          .is_adaptive = wanted.is_adaptive};
}

planned_drafts open_draft_devices(const std::optional<draft_plan>& plan,
                                  const serve_options& options, const chosen_device& choice) {
  const parallel_options& parallel = options.parallel;
  planned_drafts drafts{plan ? &*plan : nullptr};
  for (int rank = 0; plan && rank < parallel.ranks(); rank += parallel.tensor_ranks) {
    drafts.devices.push_back(
        choice.open_beside(rank, parallel, options.capacity.dtype == number_type::f32));
  }
  return drafts;
}

void report_draft(const draft_plan& draft, int blocks) {
  log_info(fmt::format("loaded {} of {} weights for a draft {}, whose KV may grow to {}",
                       format_bytes(draft.weights.size_bytes()), name_of_weights(draft.weights),
                       draft.spec.draft_head ? "head" : "model",
                       format_bytes(blocks * draft.load().block_bytes)));
}

void report_weights(const std::vector<rank_plan>& plans, const backend& device) {
  std::size_t total_bytes = 0;
  for (const rank_plan& plan : plans) {
    total_bytes += plan.weights.size_bytes();
  }
  log_info(fmt::format("loaded {} of {} weights on {}{}", format_bytes(total_bytes),
                       name_of_weights(plans.front().weights),
                       plans.size() > 1 ? fmt::format("{} ranks, each ", plans.size()) : "",
                       device.description()));
}

void report_rope_factors(const model_spec& spec, int max_model_len) {
  for (const rope_spec& rope : spec.ropes) {
    if (rope.short_length > 0) {
      log_info(
          fmt::format("every request takes LongRoPE's {} factors; a --max-model-len above {} "
                      "chooses the long ones",
                      max_model_len > rope.short_length ? "long" : "short", rope.short_length));
    }
  }
}

void report_pooling(const serve_options& options, const model_spec& spec,
                    const capacity_planner& planner) {
  log_info(describe_pooling(*spec.pooling));
  if (const int length = planner.shape().limits.length;
      !options.capacity.max_model_len && length < spec.max_positions) {
    log_info(fmt::format("an input may have {} tokens; --max-model-len allows up to {}", length,
                         spec.max_positions));
  }
}

void report_cache(const capacity_planner& planner, const capacity& room, const kv_shape& kv,
                  int replicas) {
  const scheduler_limits& limits = room.limits;
  const kv_shape page = page_shape(kv, limits.groups);
  log_info(fmt::format("the KV cache {}may grow to {}, which is {} tokens in {}",
                       replicas > 1 ? fmt::format("of each of the {} replicas ", replicas) : "",
                       format_bytes(limits.pages() * page.block_bytes()),
                       std::int64_t{limits.whole_blocks()} * kv.block_tokens, name_of(kv.type)));
  if (limits.groups.slides()) {
    const auto pages = limits.groups.pages_of_sequence(room.max_model_len, limits.max_step_tokens,
                                                       kv.block_tokens);
    log_info(
        fmt::format("{} of the {} layers give back the KV behind their window of {} tokens, "
                    "so a sequence of {} tokens needs {}",
                    limits.groups.sliding * page.layers, kv.layers, limits.groups.reach,
                    room.max_model_len, format_bytes(pages * page.block_bytes())));
  }
  if (const int length = planner.shape().limits.length; room.max_model_len < length) {
    log_warning(
        fmt::format("the context is {} tokens instead of the model's {}, to fit the KV cache; "
                    "{} for more, or lower --max-model-len to leave room for /v1/contexts",
                    room.max_model_len, length, planner.way_to_more_cache()));
  }
}

}  // namespace

loaded_devices load_devices(const serve_options& options, load_partner& partner,
                            const std::optional<earlier_load>& earlier) {
  // First, so that a device that will not do does not cost a download. With too few, one is opened
  // to learn which layout would fit.
  const chosen_device choice(options.device);
  const parallel_options& parallel = options.parallel;
  auto devices =
      choice.open(parallel.ranks() <= choice.most_ranks() ? parallel : parallel_options{},
                  options.capacity.dtype == number_type::f32);
  const backend& device = *devices.front();

  const auto stock = [&] { return take_stock(devices, choice.most_ranks()); };
  const std::filesystem::path place =
      earlier ? std::filesystem::path(earlier->place)
              : locate_model(options.model,
                             std::bind_front(check_support, std::cref(options), stock()));
  const auto files = open_model_files(place);
  model_spec spec = read_spec(options, *files);
  const weight_sources weights = choose_weights({options.quantization, options.capacity.dtype},
                                                *files, spec, device.is_accelerator());
  const std::size_t adapter_bytes = partner.hear_of_files(place, weights.type());
  const auto read_tokenizer = [&] {
    return std::make_shared<const tokenizer>(files->read_tokenizer());
  };
  const std::optional<draft_plan> draft =
      plan_draft(options, {*files, spec, weights, read_tokenizer},
                 {device.is_accelerator(), stock().memory.front()});
  if (draft && draft->spec.draft_head) {
    spec.kept_states = draft->spec.draft_head->taps;
  }
  serve_options sharing = options;
  // A successor keeps the room of the first worker, whatever has become of the other models' files.
  if (!earlier) {
    sharing.capacity.division = divide_memory(options, device.is_accelerator());
  }
  const std::vector<rank_plan> plans = plan_ranks(sharing, spec, weights, stock(), adapter_bytes,
                                                  draft ? draft->load() : draft_load{});
  partner.hear_that_it_fits();
  auto [model, room] = load_ranks(std::move(devices), plans, spec, parallel,
                                  open_draft_devices(draft, options, choice), partner,
                                  earlier ? std::optional(earlier->room) : std::nullopt);
  room.limits.speculation = settle_speculation(options.speculation, spec, draft);
  const kv_shape kv = whole_kv(plans.front(), spec);

  if (!earlier) {
    choice.explain();
    report_weights(plans, device);
    if (draft) {
      report_draft(*draft, room.limits.blocks);
    }
    report_rope_factors(spec, room.max_model_len);
    if (spec.pooling) {
      report_pooling(options, spec, plans.front().planner);
    }
    report_cache(plans.front().planner, room, kv, parallel.replicas);
  }
  return {std::move(model), {room, kv, arithmetic_of(spec, plans, kv, device, parallel.layout())}};
}

}  // namespace troupe
