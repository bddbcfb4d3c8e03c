# Short seeded runs of the targets, which need neither clang nor libFuzzer.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp harness/*.cpp targets/*.cpp)
add_executable(fuzz_tests ${sources})
target_link_libraries(fuzz_tests PRIVATE test_support troupe_cli)
set_target_properties(fuzz_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
troupe_use_precompiled(fuzz_tests precompiled_for_tests)
if(TROUPE_SANITIZE)
  # Each target would instrument the JSON library anew, which is most of its time to compile.
  file(GLOB target_sources targets/*.cpp harness/sample_models.cpp)
  set_source_files_properties(${target_sources} PROPERTIES UNITY_GROUP targets)
  set_target_properties(fuzz_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()
add_test(NAME fuzz COMMAND fuzz_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(fuzz PROPERTIES TIMEOUT 900)

# For clang-tidy. cmake/fuzzers.cmake builds it.
add_library(libfuzzer_entry OBJECT EXCLUDE_FROM_ALL libfuzzer.cpp)
target_link_libraries(libfuzzer_entry PRIVATE troupe_base)
