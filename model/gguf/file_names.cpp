#include "model/gguf/file_names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/parse_number.hpp"
#include "model/checkpoint.hpp"
#include "model/hub/names.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".gguf";

struct split_name {
  std::string_view stem;
  unsigned part = 1;
  unsigned parts = 0;  ///< None, if the name is not that of a part.
};

/// `name` has the extension.
split_name split(std::string_view name) {
  constexpr std::size_t numbers = std::string_view("-00001-of-00002").size();
  name.remove_suffix(extension.size());
  if (name.size() > numbers) {
    const std::string_view end = name.substr(name.size() - numbers);
    const auto part = parse_number<unsigned>(end.substr(1, 5));
    const auto parts = parse_number<unsigned>(end.substr(10));
    if (end.front() == '-' && end.substr(6, 4) == "-of-" && part >= 1U && part <= parts) {
      return {name.substr(0, name.size() - numbers), *part, *parts};
    }
  }
  return {name};
}

/// `quant` is in lowercase. Underscores join the words of one type, so Q4_K is not in Q4_K_M.
bool is_named(const std::string& model, const std::string& quant, bool at_end) {
  const std::string name = ascii_lowercase(model);
  const std::string stem = fmt::format("/{}/", split(name).stem);
  for (auto at = stem.find(quant, 1); at != std::string::npos; at = stem.find(quant, at + 1)) {
    const std::string_view rest = std::string_view(stem).substr(at + quant.size());
    if (std::string_view("-._/").find(stem[at - 1]) != std::string::npos &&
        (at_end ? rest == "/" : rest.find_first_of("-./") == 0)) {
      return true;
    }
  }
  return name == quant || name.ends_with("/" + quant);
}

std::vector<std::string> matches_of(const std::vector<std::string>& models,
                                    std::string_view quant) {
  const std::string wanted = ascii_lowercase(quant);
  std::vector<std::string> matches;
  for (const bool at_end : {true, false}) {
    if (matches.empty()) {
      std::ranges::copy_if(models, std::back_inserter(matches), [&](const std::string& model) {
        return wanted.empty() || is_named(model, wanted, at_end);
      });
    }
  }
  return matches;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 64;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
    list += fmt::format("{}{}", i == 0 ? "" : ", ", excerpt(names[i]));
  }
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

}  // namespace

std::vector<std::string> gguf_part_names(const std::string& name) {
  const split_name found = name.ends_with(extension) ? split(name) : split_name{};
  if (found.parts == 0) {
    return {name};
  }
  if (found.parts > max_shards) {
    throw error(fmt::format("{} is one of {} parts, over the limit of {}", in_quotes(name),
                            found.parts, max_shards));
  }
  std::vector<std::string> names(found.parts);
  for (unsigned part = 0; part < found.parts; ++part) {
    names[part] = fmt::format("{}-{:05}-of-{:05}{}", found.stem, part + 1, found.parts, extension);
  }
  return names;
}

std::vector<std::string> gguf_models_among(const std::vector<std::string>& files) {
  std::vector<std::string> models;
  std::ranges::copy_if(files, std::back_inserter(models), [](const std::string& name) {
    const std::string last = ascii_lowercase(fs::path(name).filename().string());
    return name.ends_with(extension) && stays_in_folder(name) && split(name).part == 1 &&
           last.find("mmproj") == std::string::npos && !last.starts_with("imatrix") &&
           !last.ends_with(".imatrix.gguf");
  });
  std::ranges::sort(models);
  return models;
}

std::vector<std::string> gguf_models_in(const fs::path& folder, int max_depth) {
  std::vector<std::string> files;
  std::error_code failure;
  for (fs::recursive_directory_iterator
           it(folder, fs::directory_options::skip_permission_denied, failure),
       end;
       !failure && it != end; it.increment(failure)) {
    if (it.depth() >= max_depth) {
      it.disable_recursion_pending();
    }
    if (is_file(it->path())) {
      files.push_back(it->path().lexically_relative(folder));
    }
  }
  return gguf_models_among(files);
}

std::optional<std::string> find_gguf(const std::vector<std::string>& models,
                                     std::string_view quant) {
  const std::vector<std::string> matches = matches_of(models, quant);
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

std::string choose_gguf(const std::vector<std::string>& models, std::string_view quant,
                        std::string_view place) {
  const std::vector<std::string> matches = matches_of(models, quant);
  if (matches.size() == 1) {
    return matches.front();
  }
  if (models.empty()) {
    throw error(error_kind::not_found,
                fmt::format("{} has no GGUF model; leave out ':{}'", place, excerpt(quant)));
  }
  throw error(error_kind::not_found,
              fmt::format("{} has {}{}; give {}:QUANT with the end of one of these names: {}",
                          place, matches.empty() ? "no GGUF model" : "several GGUF models",
                          quant.empty() ? "" : " for " + in_quotes(quant), place,
                          listed(matches.empty() ? models : matches)));
}

}  // namespace troupe
