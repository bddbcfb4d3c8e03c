#include "cli/client_flags.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/flag_or_environment.hpp"
#include "http/field.hpp"

namespace troupe {

CLI::App& add_client_command(CLI::App& app, const char* name, const char* help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  return command;
}

void add_request_flags(CLI::App& command, client_options& client) {
  add_text(command, "--api-key", "KEY", client.api_key,
           "The server's key [$TROUPE_API_KEY, $OPENAI_API_KEY]");
  add_field(command, "--temperature", client, 0.0, 1000.0, "0 is greedy [the server's]");
  add_field(command, "--top-p", client, 0.0, 1.0, "Sample within this much probability");
  add_field(command, "--top-k", client, -1, most_client_tokens, "Sample among so many tokens");
  add_field(command, "--min-p", client, 0.0, 1.0, "Drop tokens below this share of the likeliest");
  add_field(command, "--frequency-penalty", client, -2.0, 2.0, "For each time a token was used");
  add_field(command, "--presence-penalty", client, -2.0, 2.0, "For a token that was used");
  add_field(command, "--repetition-penalty", client, 0.0, 100.0, "A divisor; 1 is none");
  add_value(command, "--extra-body", "JSON", "Further fields of each request; null removes one",
            [&client](const std::string& text) {
              const json_document checked(text, "--extra-body");
              client.fields.push_back(text);
            });
}

void complete_key(std::string& key) {
  key = flag_or_environment(key, {"TROUPE_API_KEY", "OPENAI_API_KEY"});
  if (printable(key) != key) {
    throw error("--api-key, TROUPE_API_KEY or OPENAI_API_KEY holds a control character");
  }
}

}  // namespace troupe
