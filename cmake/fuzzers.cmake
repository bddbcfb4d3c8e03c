# The targets of tests/fuzz/ under libFuzzer. Instrumented code compiles slowly, so they get one
# library of just the sources that they reach.
troupe_cxx_options(-O1 -fsanitize=fuzzer-no-link -Xclang -fno-pch-timestamp)

file(GLOB_RECURSE parser_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  base/*.cpp text/*.cpp engine/*.cpp model/*.cpp http/*.cpp)
foreach(unreached
    "^base/(version|job_queue|paged_batch|team_|time_slice)"
    "^engine/(scheduler|step_|stream_|slot_|.*_table|speculation/(draft|.*_proposer))"
    "^model/(adapter_|peft_|decoder|draft_|vision/|hub/)"
    "^http/(server|route|connection|request_(reader|log)|.*exchange|doorkeeper|tls|built_in)")
  list(FILTER parser_sources EXCLUDE REGEX ${unreached})
endforeach()
add_library(parsers STATIC ${parser_sources}
  cache/token_window.cpp cli/gguf_files.cpp model/hub/names.cpp)
target_include_directories(parsers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(parsers PUBLIC nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads
  PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash OpenSSL::Crypto xgrammar)
target_precompile_headers(parsers PRIVATE <algorithm> <chrono> <filesystem> <functional> <map>
  <memory> <optional> <ranges> <span> <string> <variant> <vector> <fmt/core.h> <nlohmann/json.hpp>)

file(GLOB_RECURSE fuzzer_sources CONFIGURE_DEPENDS
  tests/fuzz/harness/*.cpp tests/fuzz/targets/*.cpp)
add_executable(fuzzer tests/fuzz/libfuzzer.cpp tests/support/scratch_folder.cpp ${fuzzer_sources})
target_link_libraries(fuzzer PRIVATE parsers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_precompile_headers(fuzzer REUSE_FROM parsers)
