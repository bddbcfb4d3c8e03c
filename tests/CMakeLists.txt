find_package(Catch2 REQUIRED)

# Most tests spend their time in the libraries, so optimizing them would only slow the build.
add_compile_options(-O0)

if(Catch2_VERSION VERSION_LESS 3)
  troupe_precompile(precompiled_for_tests <catch2/catch.hpp>)
else()
  troupe_precompile(precompiled_for_tests <catch2/catch_all.hpp>)
endif()
target_link_libraries(precompiled_for_tests PRIVATE Catch2::Catch2)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC troupe_base Catch2::Catch2)

if(TROUPE_SANITIZE)
  set(selection "~[variant]")
endif()

# One program per folder. Each runs from the checkout's root, where it finds its fixtures.
function(troupe_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support troupe_${folder} ${ARGN})
  troupe_use_precompiled(${folder}_tests precompiled_for_tests)
  add_test(NAME ${folder} COMMAND ${folder}_tests ${selection}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${folder} PROPERTIES TIMEOUT 900)
endfunction()

troupe_tests(base)
troupe_tests(text)
troupe_tests(image)
troupe_tests(model)
troupe_tests(cache)
troupe_tests(engine)
# Unlike other tests, the simulation spends its time in its own code.
set_source_files_properties(engine/simulation.cpp engine/simulated_client.cpp PROPERTIES
  COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
troupe_tests(cpu troupe_selftest)
# The longest start first, also where ctest has no earlier run to go by.
set_tests_properties(engine cpu PROPERTIES COST 100)
# These plant faults for the checks to find. The checks themselves run in cpu/ and gpu/ too.
if(NOT TROUPE_SANITIZE)
  troupe_tests(selftest)
endif()
troupe_tests(workers)
troupe_tests(actors)
troupe_tests(http)
troupe_tests(client)
troupe_tests(cli)
add_subdirectory(fuzz)

# `scripts/test --arm` runs it. Here it is built for the linter to see.
if(NOT TROUPE_SANITIZE)
  add_executable(check_kernels arm/check_kernels.cpp)
  target_link_libraries(check_kernels PRIVATE troupe_selftest)
endif()

# Only tests that download use it, and those do not run sanitized.
if(NOT TROUPE_SANITIZE)
  add_executable(template_driver templates/template_driver.cpp)
  target_link_libraries(template_driver PRIVATE troupe_engine)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(cpu/emulated_bf16_dot.cpp cpu/emulated_byte_dot.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;${avx2_flags}" SKIP_PRECOMPILE_HEADERS ON)
endif()

find_library(boost_context_library boost_context)
if(NOT troupe_has_cuda)
  message(STATUS "Without a CUDA toolkit, the CUDA emulator and its tests are left out")
elseif(NOT boost_context_library AND TROUPE_WERROR)
  message(FATAL_ERROR "Without Boost.Context, the CUDA kernels would go untested")
elseif(NOT boost_context_library)
  message(STATUS "Without Boost.Context, the CUDA emulator and its tests are left out")
else()
  add_subdirectory(emulator)
  add_subdirectory(gpu)
endif()
