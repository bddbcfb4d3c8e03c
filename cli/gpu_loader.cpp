#include "cli/gpu_loader.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "base/error.hpp"
#include "base/version.hpp"

namespace troupe {
namespace {

constexpr std::string_view module_name = "libtroupe_gpu.so";

gpu_search search_with(const std::filesystem::path& file) {
  void* library = dlopen(std::filesystem::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* symbol = library != nullptr ? dlsym(library, gpu_module::symbol) : nullptr;
  if (symbol == nullptr) {
    throw error(
        fmt::format("cannot load the GPU module: {}; mend that, or use --device cpu", dlerror()));
  }
  const auto* module = static_cast<const gpu_module*>(symbol);
  if (std::string_view(module->build_id()) != build_id()) {
    throw error(fmt::format("the GPU module {} is of build {}, but the program of {}; rebuild both",
                            file.string(), module->build_id(), build_id()));
  }
  std::string absence = module->absence();
  return {absence.empty() ? module : nullptr, std::move(absence)};
}

}  // namespace

gpu_search find_gpu() {
  if (const char* named = std::getenv("TROUPE_GPU_MODULE"); named != nullptr && *named != '\0') {
    return search_with(named);
  }
  // Asked first, since CUDA's libraries would add a tenth of a second to every start.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return {.absence = "no NVIDIA driver is installed"};
  }
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const auto installed = (beside / TROUPE_MODULE_FOLDER).lexically_normal();
  for (const auto& folder : {beside, installed}) {
    if (const auto file = folder / module_name; std::filesystem::exists(file)) {
      return search_with(file);
    }
  }
  return {.absence = fmt::format("there is no GPU module {} in {} or {} (the build makes it if it "
                                 "finds nvcc, and the package troupe-cuda has it)",
                                 module_name, beside.string(), installed.string())};
}

}  // namespace troupe
