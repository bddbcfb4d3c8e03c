#include "model/adapter_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "model/hub/names.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

error lacks(std::string_view place, std::string_view name) {
  return error(error_kind::not_found,
               fmt::format("{} has no {}; give a folder that PEFT has saved in safetensors, since "
                           "adapter_model.bin is not read",
                           place, name));
}

bool lies_in(const fs::path& folder, const fs::path& path) {
  const fs::path way = path.lexically_relative(folder);
  return !way.empty() && *way.begin() != "..";
}

std::optional<fs::path> resolve_within(const fs::path& real_fence, const fs::path& path) {
  std::error_code failure;
  fs::path real = fs::canonical(path, failure);
  return !failure && lies_in(real_fence, real) ? std::optional(std::move(real)) : std::nullopt;
}

}  // namespace

adapter_files find_adapter_files(const fs::path& folder) {
  for (const char* name : {adapter_config_name, adapter_weights_name}) {
    if (!is_file(folder / name)) {
      throw lacks(folder.string(), name);
    }
  }
  return {folder / adapter_config_name, folder / adapter_weights_name};
}

adapter_files find_adapter_files_within(const fs::path& fence, const std::string& path) {
  std::error_code ignored;
  const fs::path real_fence = fs::canonical(fence, ignored);
  const fs::path wanted = real_fence / path;
  // By its spelling first: a way that leads out and back in would tell which folders it passes.
  const bool stays_inside =
      !real_fence.empty() && path.find('\0') == std::string::npos &&
      std::ranges::none_of(wanted, [](const fs::path& part) { return part == ".."; }) &&
      (lies_in(real_fence, wanted) ||
       lies_in(fs::absolute(fence, ignored).lexically_normal(), wanted));
  const auto folder = stays_inside ? resolve_within(real_fence, wanted) : std::nullopt;
  if (!folder) {
    throw error(error_kind::not_found,
                fmt::format("{} is no folder inside --lora-dir; give a path from there, or an "
                            "absolute one, without '..'",
                            in_quotes(path)));
  }
  const auto find = [&](const char* name) {
    if (auto file = resolve_within(real_fence, *folder / name)) {
      return *std::move(file);
    }
    throw lacks(in_quotes(path), fmt::format("{} inside --lora-dir", name));
  };
  return {find(adapter_config_name), find(adapter_weights_name)};
}

}  // namespace troupe
