#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <thread>

#include "tests/selftest/altered_backend.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;
using namespace troupe::test;

namespace {

/// The failing case, or "" if the check passes.
std::string finding(std::string_view check, const alterations& changes) {
  const check_result result = run_check(check, altered_backend(changes), coverage::quick);
  return result.passed() ? "" : result.worst_case;
}

bool catches(std::string_view check, const alterations& changes) {
  return !finding(check, changes).empty();
}

alterations after(std::string_view operation, const std::function<void(tensor_view)>& change) {
  return {.output = [=](std::string_view name, tensor_view out) {
    if (name == operation) {
      change(out);
    }
  }};
}

alterations in_each_request(const std::function<void(sample_request&)>& change) {
  return {.step = [=](batch& step, bool) { std::ranges::for_each(step.outputs, change); }};
}

alterations in_each_choice(const std::function<void(sampled_token&)>& change) {
  return {.choices = [=](auto& choices) { std::ranges::for_each(choices, change); }};
}

/// Each has a check of the same name.
constexpr std::array operations = {"embed",       "rotations",    "normalize",      "linear",
                                   "store_heads", "attend",       "select_outputs", "route",
                                   "mix_experts", "join_columns", "adapted_linear", "soft_cap"};

}  // namespace

TEST_CASE("a backend that rounds its 16-bit tensors passes every check") {
  for (const std::string_view name : check_names()) {
    CAPTURE(name);
    CHECK(finding(name, {.has_narrow_tensors = true}).empty());
  }
}

TEST_CASE("one element that is off by a thousandth fails its operation's check") {
  for (const std::string_view name : operations) {
    CAPTURE(name);
    alterations changes = after(name, [](tensor_view out) { out.row(out.rows - 1)[0] *= 1.001F; });
    changes.has_narrow_tensors = true;
    CHECK_THAT(finding(name, changes), mentions("column 0 is"));
  }
}

TEST_CASE("one NaN fails its operation's check") {
  for (const std::string_view name : operations) {
    CAPTURE(name);
    CHECK_THAT(finding(name, after(name, [](tensor_view out) { out.row(0)[0] = NAN; })),
               mentions("row 0, column 0 is nan"));
  }
}

TEST_CASE("a last bit that depends on the batch fails the invariance check") {
  for (const std::string name : {"normalize", "linear", "attend", "experts"}) {
    CAPTURE(name);
    CHECK(catches(name + "_invariance",
                  after(name == "experts" ? "mix_experts" : name, [](tensor_view out) {
                    if (out.rows == 1) {
                      out.row(0)[0] = std::nextafter(out.row(0)[0], INFINITY);
                    }
                  })));
  }
  CHECK(catches("sample_invariance", {.choices = [](auto& choices) {
                  if (choices.size() == 1) {
                    choices[0].logprob = std::nextafter(choices[0].logprob, 0.0F);
                  }
                }}));
}

TEST_CASE("a write past the end of an output is found") {
  CHECK_THAT(finding("linear", after("linear", [](tensor_view out) { out.row(out.rows)[0] = 0; })),
             mentions("past the end"));
}

TEST_CASE("a device's error fails the check, with its message and its case") {
  const std::string found = finding("linear", after("linear", [](tensor_view out) {
                                      if (out.rows == 17) {
                                        throw error("the device fell off the bus");
                                      }
                                    }));
  CHECK_THAT(found, mentions("17 rows"));
  CHECK_THAT(found, mentions("the device fell off the bus"));
}

TEST_CASE("a pooled row that is off, or depends on the batch, is found") {
  const auto finds = [](void (*fault)(tensor_view)) {
    return catches("pool_outputs", after("pool_outputs", fault));
  };
  CHECK(finds([](tensor_view out) { out.row(out.rows - 1)[out.columns - 1] *= 1.001F; }));
  CHECK(finds([](tensor_view out) { out.row(0)[0] = NAN; }));
  CHECK(finds([](tensor_view out) {
    out.row(0)[0] = out.rows == 1 ? std::nextafter(out.row(0)[0], INFINITY) : out.row(0)[0];
  }));
}

TEST_CASE("a matrix with its parts out of order is found") {
  CHECK(catches("load_matrix",
                {.matrix = [](matrix_source& source) { std::ranges::reverse(source.parts); }}));
}

TEST_CASE("an activation that only resembles the right one is found") {
  const auto found = [](activation right, activation wrong) {
    return finding("activations", {.function = [=](activation& function) {
                     function = function == right ? wrong : function;
                   }});
  };
  CHECK_THAT(found(activation::gelu, activation::gelu_tanh), mentions("exact GELU"));
  CHECK_THAT(found(activation::tanh, activation::none), mentions("tanh"));
  CHECK_THAT(found(activation::clamped_swiglu, activation::silu), mentions("clamped SwiGLU"));
}

TEST_CASE("a norm that loses its update without a weight, or spans no heads, is found") {
  const auto lose_update = [](tensor_view& update, const norm_params& norm) {
    update = norm.weight == nullptr ? tensor_view{} : update;
  };
  CHECK_THAT(finding("normalize", {.norm = lose_update}), mentions("no weight"));
  CHECK(catches("store_heads",
                {.heads = [](head_params& heads) { heads.norms_span_heads = false; }}));
}

TEST_CASE("an expert with another's bias is found") {
  const auto swap_biases = [](std::span<matrix_source> experts) {
    std::swap(experts.front().bias, experts.back().bias);
  };
  CHECK_THAT(finding("mix_experts", {.expert_matrices = swap_biases}), mentions("biases"));
}

TEST_CASE("an update with a wrong scale or place, or a lost rank, is found") {
  using change = void (*)(low_rank_update&);
  for (const change fault : std::initializer_list<change>{
           [](low_rank_update& part) { part.scale *= 1.001F; },
           [](low_rank_update& part) { part.first_output = 0; },
           [](low_rank_update& part) { part.matrix = adapted_matrix::up; },
           [](low_rank_update& part) {
             std::fill_n(part.shrink.rbegin(), part.rank == 512 ? part.inputs : 0, 0.0F);
           }}) {
    CHECK(catches("adapted_linear", {.update = fault}));
  }
}

TEST_CASE("an adapter that reaches the wrong rows, or depends on the batch, is found") {
  const auto found = [](const alterations& changes) {
    return finding("adapted_invariance", changes);
  };
  CHECK_THAT(found({.adapters = [](adapter_params& params) { params.first_row = 0; }}),
             mentions("later rows"));
  CHECK_THAT(found({.adapters = [](adapter_params& params) { params.counts_outputs = false; }}),
             mentions("7 outputs"));
  const auto nudge = [](int least_rows, int most_rows, int row) {
    return after("adapted_linear", [=](tensor_view out) {
      if (out.rows >= least_rows && out.rows <= most_rows) {
        out.row(row)[0] = std::nextafter(out.row(row)[0], INFINITY);
      }
    });
  };
  CHECK_THAT(found(nudge(1, 1, 0)), mentions("1 decoded rows"));
  CHECK_THAT(found(nudge(20, 260, 1)), mentions("rows without an update"));
}

TEST_CASE("attention that misses one position in a thousand is found, even in bf16") {
  const auto miss_first = [](attention_params& params) {
    params.window = params.window == 0 ? 1039 : params.window;
  };
  CHECK_THAT(finding("attend", {.attention = miss_first, .has_narrow_tensors = true}),
             mentions("1018+22"));
}

TEST_CASE("a window that is one token off, or is not re-based, is found") {
  const auto in_wrapped_runs = [](void (*change)(window_view&)) {
    return alterations{.step = [=](batch& step, bool) {
      for (batch_run& run : step.runs) {
        run.window.has_wrapped() ? change(run.window) : void();
      }
    }};
  };
  CHECK(catches("window", in_wrapped_runs([](window_view& window) { ++window.recent; })));
  CHECK(catches("window", in_wrapped_runs([](window_view& window) { window.keep /= 2; })));
  CHECK(catches("window", {.step = [](batch& step, bool) {
                  step.runs.front().window.dropped += step.runs.front().first_position;
                }}));
}

TEST_CASE("an embedding that ignores its share or its scale is found") {
  CHECK(catches("embed", {.embedding = [](embed_params& params) { params.first_entry = 0; }}));
  CHECK(catches("embed", {.embedding = [](embed_params& params) { params.scale = 1; }}));
}

TEST_CASE("an operation that takes the wrong micro-batch is found") {
  const auto first = [](auto& params) { params.micro_batch = 0; };
  CHECK(catches("micro_batches", {.heads = first}));
  CHECK_THAT(finding("micro_batches", {.attention = first}), mentions("the other micro-batch"));
  CHECK_THAT(finding("steps", {.attention = first}), mentions("in micro-batches"));
}

TEST_CASE("routing that leaves out a step, or routes padding, is found") {
  using change = void (*)(routing_params&, int&);
  for (const change fault : std::initializer_list<change>{
           [](routing_params& params, int&) { params.function = score_function::softmax; },
           [](routing_params& params, int&) { params.choice_bias = nullptr; },
           [](routing_params& params, int&) { params.chosen_groups = params.groups; },
           [](routing_params& params, int&) { params.renormalizes = false; },
           [](routing_params& params, int&) { params.scale *= 1.0001F; },
           [](routing_params&, int& first_row) { --first_row; }}) {
    CHECK(catches("route", {.routing = fault}));
  }
  CHECK(catches("route", after("route", [](tensor_view out) { out.row(0)[out.columns - 1] = 1; })));
  CHECK(catches("rounds", {.routing = [](routing_params&, int& first_row) { --first_row; }}));
}

TEST_CASE("a wrong expert, a lost shared one or a wrong count is found") {
  CHECK(
      catches("mix_experts", {.experts = [](expert_params& params) { params.first_expert = 0; }}));
  CHECK(catches("mix_experts",
                {.experts = [](expert_params& params) { params.has_shared = false; }}));
  const alterations miscount{.expert_tokens = [](auto& tokens) { ++tokens.back(); }};
  CHECK_THAT(finding("mix_experts", miscount), mentions("miscounted"));
  CHECK_THAT(finding("rounds", miscount), mentions("miscounted"));
}

TEST_CASE("a replica that sizes a step by its own rows is found") {
  const auto go_alone = [](batch& step, bool) {
    if (step.rows() == 1) {
      step.agreed_round.reset();
    }
  };
  CHECK_THAT(finding("rounds", {.step = go_alone}), mentions("1 rows in a round"));
}

TEST_CASE("groups of layers that all take the first table are found") {
  const auto one_table = [](batch& step, bool) {
    static constexpr std::array<int, 3> at_the_start{};
    for (batch_run& run : step.runs) {
      run.origins = at_the_start;
    }
  };
  CHECK(catches("layer_groups", {.step = one_table}));
}

TEST_CASE("a layout of blocks that only its own device understands is found") {
  const auto swap_ends = [](const kv_shape& shape, std::span<std::byte> bytes) {
    if (shape.block_tokens > kv_granularity) {
      std::ranges::swap_ranges(bytes.first(4), bytes.last(4));
    }
  };
  CHECK_THAT(finding("blocks", {.portable_block = swap_ends}), mentions("reading"));
}

TEST_CASE("a write or a copy that is lost, or that reaches a neighbour, is found") {
  const auto lose_write = [](kv_storage&, block_id, std::span<const std::byte>) {};
  const auto write_wide = [](kv_storage& plain, block_id block, std::span<const std::byte> from) {
    plain.write_block(block, from);
    if (block == 3) {
      plain.write_block(2, from);
    }
  };
  const auto copy_wide = [](kv_storage& plain, block_copy blocks) {
    plain.copy(blocks);
    plain.copy({blocks.from, blocks.to - 1});
  };
  CHECK_THAT(finding("blocks", {.write_block = lose_write}), mentions("writing"));
  CHECK_THAT(finding("blocks", {.write_block = write_wide}), mentions("writing"));
  CHECK_THAT(finding("blocks", {.copy = [](kv_storage&, block_copy) {}}), mentions("copying"));
  CHECK_THAT(finding("blocks", {.copy = copy_wide}), mentions("copying"));
}

TEST_CASE("a transfer that fails only on another thread is found") {
  const auto write_at_home = [home = std::this_thread::get_id()](kv_storage& plain, block_id block,
                                                                 std::span<const std::byte> from) {
    if (std::this_thread::get_id() != home) {
      throw error("this thread has no device");
    }
    plain.write_block(block, from);
  };
  CHECK_THAT(finding("blocks", {.write_block = write_at_home}), mentions("during a step"));
}

TEST_CASE("a wrong token, log-probability or alternative is found") {
  const auto found = [](const auto& change) { return finding("sample", in_each_choice(change)); };
  CHECK_THAT(found([](sampled_token& choice) { choice.token += choice.token == 30 ? 1 : 0; }),
             mentions("the token is 31 and not 30"));
  CHECK_THAT(found([](sampled_token& choice) { choice.token = std::max(choice.token, 0); }),
             mentions("the token is 0 and not -1"));
  CHECK_THAT(found([](sampled_token& choice) { choice.logprob *= 1.0001F; }), mentions("column 0"));
  CHECK_THAT(found([](sampled_token& choice) { choice.log_total += 0.001F; }), mentions("column"));
  CHECK_THAT(found([](sampled_token& choice) { std::ranges::reverse(choice.top); }),
             mentions("alternatives"));
}

TEST_CASE("a cut-off that is slightly out of place is found, and one within rounding is not") {
  const auto scale = [](float sampling_params::* setting, float factor) {
    return alterations{.sampling = [=](sampling_params& params) {
      params.*setting *= params.*setting < 1 ? factor : 1;
    }};
  };
  for (const int shift : {-1, 1}) {
    CAPTURE(shift);
    CHECK(catches("sample", {.sampling = [=](sampling_params& params) {
                    params.top_k += params.top_k == 1100 ? shift : 0;
                  }}));
    CHECK(catches("sample", scale(&sampling_params::top_p, 1 + 1e-3F * shift)));
    CHECK(catches("sample", scale(&sampling_params::min_p, 1 + 1e-2F * shift)));
    CHECK(!catches("sample", scale(&sampling_params::top_p, 1 + 2e-7F * shift)));
  }
}

TEST_CASE("a sampler that ignores masks, biases or the prompt's end is found") {
  CHECK(catches("sample", in_each_request([](sample_request& request) { request.mask = {}; })));
  CHECK(catches("sample", {.sampling = [](sampling_params& params) { params.logit_bias = {}; }}));
  CHECK(catches("sample_penalties",
                in_each_request([](sample_request& request) { ++request.prompt_length; })));
}

TEST_CASE("penalties that outlive their generation are found") {
  std::array<std::vector<token_id>, 4> remembered;
  const alterations stale = in_each_request([&](sample_request& request) {
    auto& tokens = remembered.at(request.slot);
    if (request.generation == 1) {
      tokens.assign(request.earlier_tokens.begin(), request.earlier_tokens.end());
    } else {
      tokens.resize(request.earlier_tokens.size());
      request.earlier_tokens = tokens;
    }
  });
  CHECK(catches("sample_penalties", stale));
}

TEST_CASE("a given token that is ignored, or has another rank or last bit, is found") {
  const auto found = [](const auto& change) { return finding("score", in_each_choice(change)); };
  CHECK_THAT(found([](sampled_token& choice) { choice.token = std::max(choice.token, 0); }),
             mentions("another token"));
  CHECK_THAT(found([](sampled_token& choice) { choice.rank -= choice.rank == 700 ? 1 : 0; }),
             mentions("its rank is 699 and not 700"));
  CHECK_THAT(found([](sampled_token& choice) {
               choice.logprob =
                   std::nextafter(choice.logprob, choice.rank > 0 ? 0 : choice.logprob);
             }),
             mentions("not those of sampling"));
  CHECK(catches("score", in_each_request([](sample_request& request) {
                  request.given_token = std::min(request.given_token, 699);
                })));
}

TEST_CASE("a readout that is unscaled, misplaced, cut short or unasked for is found") {
  CHECK_THAT(finding("read_out", {.readout = [](readout_params& params) { params.scale = 1; }}),
             mentions("other hidden states"));
  CHECK_THAT(
      finding("read_out", {.readout = [](readout_params& params) { params.first_output = 0; }}),
      mentions("other logits"));
  CHECK(catches("read_out", in_each_choice([](sampled_token& choice) {
                  choice.logits.resize(std::min<std::size_t>(choice.logits.size(), 9));
                })));
  CHECK(catches("read_out",
                {.sampling = [](sampling_params& params) { params.readouts.logits = true; }}));
}

TEST_CASE("a late mask that reaches the wrong output is found") {
  const auto mix_up = [](batch& step) {
    if (step.outputs.size() == 5) {
      step.outputs[0].mask = step.outputs[2].mask;
    }
  };
  CHECK_THAT(finding("steps", {.late_masks = mix_up}), mentions("late masks"));
}

TEST_CASE("a draft's row that takes the mask or the tallies of the row above is found") {
  const auto in_drafts = [](batch& step, const auto& change) {
    for (std::size_t i = 1; i < step.outputs.size(); ++i) {
      if (step.outputs[i].slot == step.outputs[i - 1].slot) {
        change(step.outputs[i], step.outputs[i - 1]);
      }
    }
  };
  const auto share_masks = [&](batch& step) {
    in_drafts(step,
              [](sample_request& own, const sample_request& above) { own.mask = above.mask; });
  };
  CHECK_THAT(finding("drafts", {.late_masks = share_masks}), mentions("late masks"));

  std::deque<std::vector<token_id>> histories;
  const auto miss_row_above = [&](batch& step, bool) {
    in_drafts(step, [&](sample_request& own, const sample_request&) {
      auto& tokens = histories.emplace_back(own.earlier_tokens.begin(), own.earlier_tokens.end());
      tokens.back() = 1000;  // Penalties skip padding.
      own.earlier_tokens = tokens;
    });
  };
  CHECK(catches("drafts", {.step = miss_row_above}));
}

TEST_CASE("a pending token that is taken from the wrong output is found") {
  const alterations first_output{.step = [](batch& step, bool) {
    for (token_id& token : step.tokens) {
      token = token < 0 ? pending_token(0) : token;
    }
  }};
  CHECK_THAT(finding("steps", first_output), mentions("two open steps"));
  CHECK(catches("sample_penalties", first_output));
}

TEST_CASE("a result that changes after the warm-up is found") {
  const auto lose_token = [](batch& step, bool is_warm) {
    step.tokens.back() = is_warm && step.outputs.empty() ? 0 : step.tokens.back();
  };
  CHECK_THAT(finding("steps", {.step = lose_token}), mentions("after the warm-up"));
}

TEST_CASE("a step that gives too few tokens is found") {
  CHECK_THAT(finding("steps", {.choices = [](auto& choices) { choices.clear(); }}),
             mentions("19 outputs gave 0 tokens"));
}

TEST_CASE("an unknown check is refused by name") {
  CHECK_THAT(error_of([] { finding("divide", {}); }), mentions("'divide'"));
}
