#include "cli/typed_flags.hpp"

namespace troupe {

CLI::Option* add_value(CLI::App& app, const std::string& names, const char* kind,
                       const std::string& help,
                       const std::function<void(const std::string&)>& read) {
  return app.add_option_function<std::string>(names, read, help)
      ->type_name(kind)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

}  // namespace troupe
