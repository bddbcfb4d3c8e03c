// An input is a template, which is rendered with a fixed chat.

#include "base/assert.hpp"
#include "tests/fuzz/harness/target.hpp"
#include "text/jinja/json_reader.hpp"
#include "text/jinja/program.hpp"
#include "text/utf8.hpp"

namespace troupe::fuzz {
namespace {

/// Work that no limit counts then shows as a hang. The nesting keeps its limit, to try the stack.
constexpr jinja::limits tight{.steps = 20'000, .memory_bytes = 1'000'000, .text_bytes = 100'000};

jinja::value recorded(std::string_view section) {
  static const auto cases = jinja::value_from_json_file("tests/fixtures/template_cases.json");
  return cases.as_dict().get(section);
}

jinja::dict chat_variables() {
  jinja::dict variables = recorded("variables").as_dict();
  variables.set("messages", recorded("messages"));
  variables.set("add_generation_prompt", jinja::value::boolean(true));
  variables.set("tools", jinja::value::none());
  variables.set("documents", jinja::value::none());
  return variables;
}

void run_jinja(std::string_view input) {
  static const jinja::dict variables = chat_variables();
  const std::string text = jinja::program(input).render(variables, tight);
  TROUPE_ASSERT(is_valid_utf8(text) && text.size() <= tight.text_bytes);
}

std::vector<std::string> jinja_seeds() {
  std::vector<std::string> inputs;
  const jinja::value cases = recorded("templates");
  for (const jinja::value& row : cases.as_items()) {
    if (row.as_items()[1].is_string()) {
      inputs.push_back(row.as_items()[0].as_string());
    }
  }
  return inputs;
}

constexpr auto jinja_words = std::to_array<std::string_view>({"{{ ",
                                                              " }}",
                                                              "{%- ",
                                                              " -%}",
                                                              "{% endif %}",
                                                              "{% endfor %}",
                                                              "{% endmacro %}",
                                                              "{% break %}",
                                                              "{% set ns = namespace(x=[]) %}",
                                                              "{% set ns.x = [ns, ns.x] %}",
                                                              "loop",
                                                              "caller",
                                                              "messages",
                                                              "nums",
                                                              "word",
                                                              "none",
                                                              "(-9223372036854775807 - 1)",
                                                              "9223372036854775807",
                                                              "(1e308 * 10)",
                                                              "('nan' | float)",
                                                              "[::-1]",
                                                              " ** ",
                                                              " // ",
                                                              " % ",
                                                              " * ",
                                                              " ~ ",
                                                              " | list",
                                                              " | tojson",
                                                              " | string",
                                                              " | int",
                                                              " | round",
                                                              " | sort",
                                                              "'é🦩'",
                                                              "''",
                                                              "strftime_now('%c')"});

}  // namespace

const target jinja_templates{"jinja", run_jinja, jinja_seeds, jinja_words};

}  // namespace troupe::fuzz
