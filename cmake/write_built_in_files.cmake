# A script: writes `output`, the source behind http/built_in_files.hpp, from `files`.
set(branches "")
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME)
  file(SIZE "${file}" size)
  file(READ "${file}" digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND branches
    "  if (name == \"${name}\") {\n    return std::string_view(\"${escaped}\", ${size});\n  }\n")
endforeach()

file(WRITE "${output}" "#include \"http/built_in_files.hpp\"

// Only a compiler that does no more than the standard asks has a limit on these.
#pragma GCC diagnostic ignored \"-Woverlength-strings\"

std::optional<std::string_view> troupe::find_built_in_file(std::string_view name) {
${branches}  return std::nullopt;
}
")
