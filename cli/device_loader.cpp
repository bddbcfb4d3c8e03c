#include "cli/device_loader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/draft_plan.hpp"
#include "cli/load_report.hpp"
#include "cli/model_files.hpp"
#include "cli/rank_loader.hpp"
#include "cli/read_spec.hpp"
#include "cli/weight_choice.hpp"
#include "model/quantized/weight_formats.hpp"

namespace troupe {
namespace {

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
      earlier
          ? std::filesystem::path(earlier->place)
          : past_links(locate_model(options.model, [&, at_hand = stock()](const auto& small_files) {
              check_layout(options, check_support(options, small_files), at_hand);
            }));
  const auto files = open_model_files(place);
  model_spec spec = read_spec(options, *files);
  const weight_sources weights = choose_weights({options.quantization, options.capacity.dtype},
                                                *files, spec, device.is_accelerator());
  const std::size_t adapter_bytes = partner.hear_of_files(place, weights.type());
  const auto read_tokenizer = [&] {
    return std::make_shared<const tokenizer>(files->read_tokenizer());
  };
  const std::optional<draft_plan> draft = plan_draft(
      options, {*files, spec, weights, read_tokenizer},
      {device.is_accelerator(), stock().memory.front()}, earlier ? earlier->draft_place : "");
  if (draft && draft->spec.draft_head) {
    spec.kept_states = draft->spec.draft_head->taps;
  }
  std::optional<memory_division> division;
  if (!earlier) {
    const memory_divisions both = partner.divisions();
    division = device.is_accelerator() ? both.on_accelerator : both.on_host;
  }
  const std::vector<rank_plan> plans = plan_ranks(options, spec, weights, stock(), adapter_bytes,
                                                  draft ? draft->load() : draft_load{}, division);
  partner.hear_that_it_fits();
  auto [model, room] = load_ranks(std::move(devices), plans, spec, parallel,
                                  open_draft_devices(draft, options, choice), partner,
                                  earlier ? std::optional(earlier->room) : std::nullopt);
  room.limits.speculation = settle_speculation(options.speculation, spec, draft);
  const kv_shape kv = whole_kv(plans.front(), spec);

  if (!earlier) {
    choice.explain();
    report_load({options, spec, plans, draft ? &*draft : nullptr, device, room, kv});
  }
  return {std::move(model),
          {room, kv, arithmetic_of(spec, plans, kv, device, parallel.layout()),
           draft ? draft->place : ""}};
}

}  // namespace troupe
