#include "cli/chat_command.hpp"

#include <cstdint>
#include <limits>

#include "cli/client_flags.hpp"

namespace troupe {

CLI::App& add_chat_command(CLI::App& app, chat_options& options) {
  CLI::App& chat = add_client_command(app, "chat", "Chat with a running server");
  add_text(chat, "--url", "URL", options.url, "The server's API [http://127.0.0.1:8000/v1]");
  add_text(chat, "--model-name,--model", "NAME", options.client.model,
           "[the first that the server lists]");
  add_text(chat, "--system-prompt", "MESSAGE", options.system_prompt, "Begins the conversation");
  add_text(chat, "-q,--quick", "MESSAGE", options.only_message,
           "Ask only this; - is all of the standard input");
  chat.add_flag_callback(
      "--stats", [&options] { options.shows_speed = true; }, "Tell each answer's speed");
  add_field(chat, "--max-tokens", options.client, 1, most_client_tokens,
            "In an answer [the server's]");
  add_field(chat, "--seed", options.client, std::numeric_limits<std::int64_t>::min(),
            std::numeric_limits<std::int64_t>::max(), "For answers that repeat [random]");
  add_request_flags(chat, options.client);
  chat.callback([&options] { complete_key(options.client.api_key); });
  return chat;
}

}  // namespace troupe
