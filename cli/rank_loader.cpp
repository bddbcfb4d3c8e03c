#include "cli/rank_loader.hpp"

#include <algorithm>
#include <future>

#include "model/decoder.hpp"
#include "model/draft_decoder.hpp"
#include "model/joined_blocks.hpp"

namespace troupe {
namespace {

/// Several ranks each take a new thread, which a CPU's rank keeps on its cores.
void on_each_rank(std::size_t ranks, const std::function<void(std::size_t)>& work) {
  std::vector<std::future<void>> jobs(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    jobs[rank] = std::async(ranks > 1 ? std::launch::async : std::launch::deferred, work, rank);
  }
  for (auto& job : jobs) {
    job.get();
  }
}

std::unique_ptr<draft_decoder> load_draft(std::unique_ptr<backend> device, const draft_plan& plan,
                                          const decoder& target, int vocabulary) {
  decoder_shape shape = plan.shape;
  std::vector<token_id> target_tokens = plan.target_tokens;
  // It must never guess one of the target's rows of padding, and any token is a harmless guess.
  shape.limits.vocabulary = target_tokens.empty() ? std::min(plan.spec.embedding_rows, vocabulary)
                                                  : plan.spec.embedding_rows;
  std::ranges::replace_if(target_tokens, [&](token_id token) { return token >= vocabulary; }, 0);
  const bool is_accelerator = device->is_accelerator();
  device_weights weights = load_weights(*device, plan.spec, plan.weights);
  auto draft = std::make_unique<draft_decoder>(std::move(device), plan.spec, std::move(weights),
                                               shape, target, std::move(target_tokens));
  if (is_accelerator) {
    draft->warm_up();
  }
  return draft;
}

capacity room_on(const backend& warm_device, const rank_plan& plan) {
  if (!warm_device.is_accelerator()) {
    return plan.planner.fit_estimate();
  }
  memory_status memory = warm_device.memory();
  memory.free_bytes -= std::min(memory.free_bytes, plan.adapter_bytes);
  return plan.planner.fit_measurement(memory);
}

/// By replica.
using page_tables = std::vector<std::shared_ptr<page_table>>;

page_tables make_page_tables(const scheduler_limits& limits, int replicas, load_partner& partner) {
  page_tables tables(replicas);
  for (int replica = 0; limits.groups.slides() && replica < replicas; ++replica) {
    tables[replica] = partner.make_page_table(replica, limits.groups.count(), limits.blocks);
  }
  return tables;
}

placed_model group_into_replicas(std::vector<std::unique_ptr<decoder>> ranks,
                                 const page_tables& tables, const std::vector<rank_plan>& plans,
                                 const model_spec& spec, const parallel_options& parallel) {
  placed_model model{.is_in_lockstep = parallel.layout().team.replicas > 1};
  if (parallel.layout().team.size() > 1) {
    // Later than the collectives' own watchdog, which can name the rank.
    model.longest_step = 2 * std::chrono::seconds(parallel.patience_seconds);
  }
  for (int first = 0; first < parallel.ranks(); first += parallel.tensor_ranks) {
    model_replica& replica = model.replicas.emplace_back();
    replica.pages = tables[first / parallel.tensor_ranks];
    std::vector<block_holder> holders;
    for (int rank = first; rank < first + parallel.tensor_ranks; ++rank) {
      holders.push_back({&ranks[rank]->blocks(), plans[rank].share.kv_heads});
      replica.ranks.push_back(std::move(ranks[rank]));
    }
    if (holders.size() > 1) {
      replica.joined_blocks = join_blocks(whole_kv(plans.front(), spec), std::move(holders));
    }
  }
  return model;
}

}  // namespace

kv_shape whole_kv(const rank_plan& any, const model_spec& spec) {
  kv_shape shape = any.planner.shape().limits.kv;
  shape.heads = spec.kv_heads;
  return shape;
}

loaded_ranks load_ranks(std::vector<std::unique_ptr<backend>> devices,
                        const std::vector<rank_plan>& plans, const model_spec& spec,
                        const parallel_options& parallel, planned_drafts drafts,
                        load_partner& partner, const std::optional<capacity>& fixed_room) {
  const std::size_t count = plans.size();
  const bool is_accelerator = devices.front()->is_accelerator();
  std::vector<device_weights> weights(count);
  on_each_rank(count, [&](std::size_t rank) {
    weights[rank] = load_weights(*devices[rank], spec, plans[rank].weights);
  });

  const int tokens = partner.vocabulary();
  std::vector<const backend*> placed;
  std::vector<std::unique_ptr<decoder>> ranks;
  for (std::size_t rank = 0; rank < count; ++rank) {
    decoder_shape shape = plans[rank].planner.shape();
    shape.limits.vocabulary = tokens;
    shape.limits.split =
        spec.needs_whole_runs() ? split_rule{} : split_rule_of(parallel, is_accelerator);
    placed.push_back(devices[rank].get());
    ranks.push_back(std::make_unique<decoder>(std::move(devices[rank]), spec, plans[rank].share,
                                              std::move(weights[rank]), shape));
  }
  // One team at a time: freeing memory may wait for a GPU that is in another team's collective.
  const std::size_t team_size = parallel.layout().team.size();
  const std::size_t at_once = team_size > 1 ? team_size : count;
  for (std::size_t first = 0; is_accelerator && first < count; first += at_once) {
    on_each_rank(at_once, [&](std::size_t rank) { ranks[first + rank]->warm_up(); });
  }

  // Before the rooms are measured.
  std::vector<std::unique_ptr<draft_decoder>> loaded_drafts(drafts.devices.size());
  const auto on_each_draft = [&](const auto& work) {
    on_each_rank(loaded_drafts.empty() ? 0 : count, [&](std::size_t rank) {
      if (rank % parallel.tensor_ranks == 0) {
        work(rank / parallel.tensor_ranks, *ranks[rank]);
      }
    });
  };
  on_each_draft([&](std::size_t replica, const decoder& target) {
    loaded_drafts[replica] =
        load_draft(std::move(drafts.devices[replica]), *drafts.plan, target, tokens);
  });

  std::vector<capacity> rooms(count);
  for (std::size_t rank = 0; rank < count; ++rank) {
    rooms[rank] = fixed_room ? *fixed_room : room_on(*placed[rank], plans[rank]);
  }
  capacity room =
      std::ranges::min(rooms, {}, [](const capacity& own) { return own.limits.pages(); });
  const page_tables tables = make_page_tables(room.limits, parallel.replicas, partner);
  on_each_rank(count, [&](std::size_t rank) {
    ranks[rank]->open_cache(room.limits.pages(), tables[rank / parallel.tensor_ranks]);
  });
  on_each_draft([&](std::size_t replica, const decoder&) {
    loaded_drafts[replica]->open_cache(room.limits.blocks);
  });

  placed_model model = group_into_replicas(std::move(ranks), tables, plans, spec, parallel);
  model.is_on_accelerators = is_accelerator;
  for (std::size_t replica = 0; replica < loaded_drafts.size(); ++replica) {
    model.replicas[replica].draft = std::move(loaded_drafts[replica]);
  }
  // A replica whose next plan is not there yet would sit out a round.
  room.limits.always_plan_ahead |= model.is_in_lockstep;
  return {std::move(model), room};
}

}  // namespace troupe
