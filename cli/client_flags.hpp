#pragma once

// What the command lines of `troupe chat` and `troupe bench` have in common.

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "cli/typed_flags.hpp"
#include "client/client_options.hpp"

namespace troupe {

constexpr int most_client_tokens = 1 << 24;

CLI::App& add_client_command(CLI::App& app, const char* name, const char* help);

/// A flag that sets the request field of its name. The server knows the field's true range.
template <class Number>
void add_field(CLI::App& command, const char* flag, client_options& client, Number least,
               Number most, const char* help) {
  add_value(command, flag, "NUMBER", help, [=, &client](const std::string& text) {
    std::string key = flag + 2;
    std::ranges::replace(key, '-', '_');
    client.fields.push_back(
        fmt::format(R"({{"{}": {}}})", key, number_within(text, flag, least, most)));
  });
}

/// Last of the flags that set fields, since theirs apply in the order of their definitions.
void add_request_flags(CLI::App& command, client_options& client);

/// After parsing, takes it from the environment if it is empty. Throws `error`.
void complete_key(std::string& key);

}  // namespace troupe
