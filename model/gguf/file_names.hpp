#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// For "NAME-00002-of-00003.gguf", the names of all three parts. Any other name stands alone.
/// Throws `error` for more than `max_shards`.
std::vector<std::string> gguf_part_names(const std::string& name);

/// Those of `files` that are a GGUF model or its first part, in order. Not projectors for images.
std::vector<std::string> gguf_models_among(const std::vector<std::string>& files);

/// The same of the files in `folder` and up to `max_depth` folders below, by their relative names.
std::vector<std::string> gguf_models_in(const std::filesystem::path& folder, int max_depth = 1);

/// The only one of `models` that `quant` names, in any case: by the end of its name or else by a
/// part of it. An empty `quant` names all.
std::optional<std::string> find_gguf(const std::vector<std::string>& models,
                                     std::string_view quant);

/// The same, or an `error` that lists what `place` has.
std::string choose_gguf(const std::vector<std::string>& models, std::string_view quant,
                        std::string_view place);

}  // namespace troupe
