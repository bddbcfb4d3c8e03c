# ThreadSanitizer has to see CAF's mailboxes at work, or it takes each message for a race. The
# sources come from scripts/lib/toolchain.sh, and the headers are the system's.
find_path(caf_sources actor_system.cpp REQUIRED
  HINTS "$ENV{XDG_CACHE_HOME}/troupe" "$ENV{HOME}/.cache/troupe"
  PATH_SUFFIXES caf-0.17.6/libcaf_core/src NO_DEFAULT_PATH)
file(GLOB_RECURSE sources ${caf_sources}/*.cpp)
add_library(sanitized_caf STATIC ${sources})
set_target_properties(sanitized_caf PROPERTIES
  CXX_STANDARD 17 UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 35 EXPORT_COMPILE_COMMANDS OFF)
# It dereferences a null pointer to an empty tuple, as the system's copy does unnoticed.
target_compile_options(sanitized_caf PRIVATE -w -U_GLIBCXX_ASSERTIONS)
add_library(caf::core ALIAS sanitized_caf)
