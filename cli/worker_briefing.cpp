// The server sends the `memory_divisions` or an `earlier_load`, and the worker replies with its
// files. It is then told the adapters' size, and replies once the model fits. It is told the
// vocabulary, and replies once the model is loaded.

#include "cli/worker_briefing.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include "base/failure_of.hpp"
#include "model/fingerprint.hpp"
#include "workers/model_server.hpp"
#include "workers/remote_model.hpp"
#include "workers/shared_page_table.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

line_layout layout_of(const parallel_options& parallel) {
  return {parallel.replicas, parallel.tensor_ranks};
}

/// A model's files as the first worker found them. An empty place has none.
class stamped_files {
public:
  stamped_files() = default;
  explicit stamped_files(std::string place) : place_(std::move(place)), stamp_(stamp()) {}

  const std::string& place() const { return place_; }

  void check() const {
    if (stamp() != stamp_) {
      throw error(
          fmt::format("the model's files have changed since the start, in {}; restart the server",
                      fs::path(place_).filename().string()));
    }
  }

private:
  std::string stamp() const { return place_.empty() ? "" : stamp_of_model(place_); }

  std::string place_;
  std::string stamp_;
};

/// Remembers what the first worker was told and found, for those that replace it.
class briefing {
public:
  explicit briefing(load_partner& partner) : partner_(&partner) {}

  model_outline hold(worker_process& worker) {
    return partner_ != nullptr ? with_first(worker, *std::exchange(partner_, nullptr))
                               : with_successor(worker);
  }

  const device_facts& facts() const { return facts_; }

private:
  model_outline with_first(worker_process& worker, load_partner& partner) {
    wire_reader files = worker.converse(wire_writer(false, partner.divisions()), {});
    const time_point began = steady_clock::now();
    model_ = stamped_files(files.take<std::string>());
    adapter_bytes_ = partner.hear_of_files(model_.place(), files.take<number_type>());
    worker.converse(wire_writer(adapter_bytes_), {});
    partner.hear_that_it_fits();
    vocabulary_ = partner.vocabulary();
    wire_reader loaded = worker.converse(wire_writer(vocabulary_), {});
    loaded.read(facts_.room, facts_.kv, facts_.arithmetic, facts_.draft_place);
    draft_ = stamped_files(facts_.draft_place);
    // The files may have left the page cache by then.
    patience_ = std::chrono::minutes(5) + 10 * (steady_clock::now() - began);
    return loaded.take<model_outline>();
  }

  model_outline with_successor(worker_process& worker) const {
    check_files();
    worker.converse(wire_writer(true, model_.place(), draft_.place(), facts_.room), patience_);
    worker.converse(wire_writer(adapter_bytes_), patience_);
    wire_reader loaded = worker.converse(wire_writer(vocabulary_), patience_);
    check_files();
    device_facts found;
    loaded.read(found.room, found.kv, found.arithmetic, found.draft_place);
    if (found.arithmetic != facts_.arithmetic) {
      throw error(fmt::format("it would compute with {} instead of {}; restart the server",
                              found.arithmetic, facts_.arithmetic));
    }
    return loaded.take<model_outline>();
  }

  void check_files() const {
    model_.check();
    draft_.check();
  }

  load_partner* partner_;
  stamped_files model_;
  stamped_files draft_;
  std::size_t adapter_bytes_ = 0;
  int vocabulary_ = 0;
  device_facts facts_;
  duration patience_{};
};

/// The server, as the worker sees it.
class distant_partner final : public load_partner {
public:
  distant_partner(line& control, const line_layout& layout) : control_(control), layout_(layout) {}

  std::optional<earlier_load> earlier() {
    wire_reader order = next();
    if (!order.take<bool>()) {
      order.read(divisions_);
      return std::nullopt;
    }
    earlier_load kept;
    order.read(kept.place, kept.draft_place, kept.room);
    return kept;
  }

  memory_divisions divisions() const override { return divisions_; }

  std::size_t hear_of_files(const fs::path& place, number_type weight_type) override {
    control_.send(wire_writer(error_info{}, place.string(), weight_type));
    return next().take<std::size_t>();
  }

  void hear_that_it_fits() override { control_.send(wire_writer(error_info{})); }
  int vocabulary() override { return next().take<int>(); }

  std::shared_ptr<page_table> make_page_table(int replica, int groups, int blocks) override {
    return map_page_table(line_layout::first + layout_.of_page_table(replica), groups, blocks);
  }

private:
  wire_reader next() {
    std::optional<wire_reader> message = control_.receive();
    if (!message) {
      throw error("the server has gone");
    }
    return *std::move(message);
  }

  line& control_;
  line_layout layout_;
  memory_divisions divisions_;  ///< A successor needs none, since it keeps the first one's room.
};

model_outline outline_of(const loaded_devices& loaded) {
  const model_replica& first = loaded.model.replicas.front();
  const scheduler_limits& limits = loaded.facts.room.limits;
  return {.block_bytes = first.blocks().block_bytes(),
          .blocks = limits.blocks,
          .block_tokens = limits.block_tokens,
          .page_groups = first.pages ? first.pages->groups() : 0,
          .is_in_lockstep = loaded.model.is_in_lockstep,
          .is_on_accelerators = loaded.model.is_on_accelerators,
          .draft = first.draft ? std::optional(first.draft->limits()) : std::nullopt};
}

/// Gives nothing once it has told the server the cause.
std::optional<loaded_devices> load_for_server(const serve_options& options, line& control) {
  std::optional<loaded_devices> loaded;
  const error_info failure = failure_of([&] {
    distant_partner server(control, layout_of(options.parallel));
    loaded = load_devices(options, server, server.earlier());
  });
  if (!loaded) {
    control.send(wire_writer(failure));
    return std::nullopt;
  }
  const auto& [room, kv, arithmetic, draft_place] = loaded->facts;
  control.send(wire_writer(error_info{}, room, kv, arithmetic, draft_place, outline_of(*loaded)));
  return loaded;
}

}  // namespace

loaded_devices load_in_worker(const serve_options& options, load_partner& partner) {
  const parallel_options& parallel = options.parallel;
  // Later than the watchdog of a team's collectives, which can name the rank.
  const int least_seconds = parallel.layout().team.size() > 1 ? 2 * parallel.patience_seconds : 0;
  const std::chrono::seconds patience(
      options.worker.patience_seconds.value_or(std::max(usual_worker_seconds, least_seconds)));
  const auto talks = std::make_shared<briefing>(partner);
  placed_model model =
      start_remote_model({options.worker.command, layout_of(parallel), patience},
                         [talks](worker_process& worker) { return talks->hold(worker); });
  return {std::move(model), talks->facts()};
}

int run_worker(const serve_options& options) {
  set_up_log(options.log);
  const line_layout layout = layout_of(options.parallel);
  std::vector<line> lines;
  lines.reserve(layout.lines());
  for (int index = 0; index < layout.lines(); ++index) {
    lines.emplace_back(descriptor(line_layout::first + index));
  }
  std::optional<loaded_devices> loaded = load_for_server(options, lines[line_layout::control]);
  if (!loaded) {
    return 1;
  }
  malloc_trim(0);
  serve_model(loaded->model, layout, lines);
  return 0;
}

}  // namespace troupe
