# XGrammar has no Debian package, so scripts/lib/toolchain.sh unpacks its sources into the cache.
find_path(xgrammar_sources cpp/grammar_matcher.cc
  HINTS "$ENV{XDG_CACHE_HOME}/troupe" "$ENV{HOME}/.cache/troupe"
  PATH_SUFFIXES xgrammar-0.2.8 NO_DEFAULT_PATH)
if(NOT xgrammar_sources)
  message(FATAL_ERROR "XGrammar 0.2.8 is missing; run scripts/build, or set xgrammar_sources")
endif()

# The same flags in every build, so that ccache compiles it once. Sanitized code may link to it.
set(CMAKE_CXX_FLAGS_RELEASE "")
set(CMAKE_CXX_FLAGS_DEBUG "")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-O2;-w")

file(GLOB sources ${xgrammar_sources}/cpp/*.cc ${xgrammar_sources}/cpp/converter_ext/*.cc
  ${xgrammar_sources}/cpp/support/*.cc)
add_library(xgrammar STATIC ${sources})
# What is not among the compile commands is not linted.
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(xgrammar SYSTEM
  PUBLIC ${xgrammar_sources}/include ${xgrammar_sources}/3rdparty/dlpack/include
  PRIVATE ${xgrammar_sources}/3rdparty/picojson)
# text/grammar/compiled_grammar.cpp takes its errors and warnings.
target_compile_definitions(xgrammar PRIVATE
  NDEBUG XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_LOG_CUSTOMIZE=1)
