// Streams chats from the whole server over a stand-in for a GPU, and prints what got through as
// JSON. FOLDER has a tokenizer and a chat template.
//
//   stream_load FOLDER CLIENTS SLOTS STEP_MICROSECONDS SECONDS [spin] [whole]

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "actors/runtime.hpp"
#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/open_file_limit.hpp"
#include "bench/program.hpp"
#include "bench/stand_in_gpu.hpp"
#include "bench/stream_clients.hpp"
#include "http/server.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

constexpr int max_model_len = 2 * stream_clients::longest_answer;
constexpr auto warm_up = std::chrono::seconds(1);
constexpr auto sample_period = std::chrono::milliseconds(20);

served_model describe(const std::filesystem::path& folder) {
  const auto vocabulary = std::make_shared<tokenizer>(tokenizer::load(folder / "tokenizer.json"));
  return {
      .names = {"bench"},
      .max_model_len = max_model_len,
      .embedding_rows = vocabulary->size(),
      .vocabulary = vocabulary->size(),
      .tokenizer = vocabulary,
      .chat_template = std::make_shared<chat_template>(chat_template::load(folder, "").value())};
}

/// With lookup, which is on by default. It finds nothing, since the answers never repeat
/// themselves.
scheduler_limits limits_for(int clients, int slots) {
  constexpr int block_tokens = 16;
  return {.max_running = slots,
          .max_unfinished = 2 * clients,
          .max_step_tokens = std::max(slots, 8192),
          .block_tokens = block_tokens,
          .blocks = (slots + 1) * divide_up(max_model_len, block_tokens),
          .always_plan_ahead = true,
          .speculation = {.method = draft_method::ngram}};
}

bool is_word(std::string_view text) {
  return text.size() > 1 && std::ranges::all_of(text, [](char letter) {
           return letter == ' ' || (letter >= 'a' && letter <= 'z');
         });
}

struct sample {
  time_point time;
  std::int64_t steps;
  std::int64_t chosen_tokens;
  std::int64_t received_tokens;
  std::int64_t reads;
};

std::vector<sample> watch(const stand_in_gpu& device, const stream_clients& clients,
                          duration span) {
  std::this_thread::sleep_for(warm_up);
  std::vector<sample> samples;
  do {
    std::this_thread::sleep_for(sample_period);
    samples.push_back({steady_clock::now(), device.collected_steps(), device.collected_tokens(),
                       clients.received_tokens(), clients.reads()});
  } while (samples.back().time - samples.front().time < span);
  return samples;
}

void report(std::span<const sample> samples, duration step) {
  const double seconds = to_seconds(samples.back().time - samples.front().time);
  const auto rate = [&](std::int64_t sample::* count) {
    return static_cast<double>(samples.back().*count - samples.front().*count) / seconds;
  };
  double under_way = 0;
  for (const sample& each : samples) {
    under_way += static_cast<double>(each.chosen_tokens - each.received_tokens) /
                 static_cast<double>(samples.size());
  }
  const double tokens = rate(&sample::received_tokens);
  // By Little's law, the tokens that are under way tell how long one takes to its client.
  fmt::print(R"({{"tokens_per_s": {:.0f}, "busy": {:.4f}, "tokens_per_step": {:.1f}, )"
             R"("tokens_per_read": {:.1f}, "delay_ms": {:.2f}}})"
             "\n",
             tokens, rate(&sample::steps) * to_seconds(step),
             rate(&sample::chosen_tokens) / rate(&sample::steps), tokens / rate(&sample::reads),
             1000 * under_way / tokens);
}

void run(std::span<char*> arguments) {
  if (arguments.size() < 5) {
    throw error("usage: stream_load FOLDER CLIENTS SLOTS STEP_MICROSECONDS SECONDS [spin] [whole]");
  }
  const auto has_flag = [&](std::string_view name) {
    return std::ranges::count(arguments.subspan(5), name) > 0;
  };
  const served_model description = describe(arguments[0]);
  const int count = std::stoi(arguments[1]);
  const scheduler_limits limits = limits_for(count, std::stoi(arguments[2]));
  const stand_in_pace pace{std::chrono::microseconds(std::stoi(arguments[3])), has_flag("spin")};
  const std::chrono::seconds span(std::stoi(arguments[4]));
  std::vector<token_id> words;
  std::vector<std::string> texts;
  for (token_id token = 0; token < description.vocabulary; ++token) {
    if (const std::string_view text = description.tokenizer->token_bytes(token); is_word(text)) {
      words.push_back(token);
      texts.emplace_back(text);
    }
  }

  auto model = std::make_unique<stand_in_gpu>(std::move(words), pace);
  const stand_in_gpu& device = *model;
  http_server server({.port = 0});
  stream_clients clients(server.port(), count, std::move(texts), !has_flag("whole"));
  placed_model placed = placed_model::on_one_rank(std::move(model));
  placed.is_on_accelerators = true;
  const auto service = start_runtime(description, std::move(placed), limits);
  auto serving = std::async(std::launch::async, [&] { server.run(*service); });
  auto reading = std::async(std::launch::async, [&] { clients.run(); });
  const std::vector<sample> samples = watch(device, clients, span);
  clients.stop();
  reading.wait();
  server.stop();
  serving.get();
  reading.get();
  report(samples, pace.step);
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  troupe::allow_many_connections();
  return troupe::run_program("stream_load", troupe::run, argc, argv);
}
