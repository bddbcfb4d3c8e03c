# Reading the standard library takes a second per source, so most sources find it precompiled.
# clang-tidy does without, and so still notices a missing include.
set(precompiled_headers
  algorithm array atomic chrono cmath condition_variable deque filesystem functional future map
  memory mutex numeric optional random ranges set span string thread unordered_map variant vector
  fmt/core.h)
list(TRANSFORM precompiled_headers REPLACE "(.+)" "<\\1>")

# hiredis sets this, and a header that was precompiled without it would not fit.
add_compile_definitions(_FILE_OFFSET_BITS=64)

# A target whose header others with the same flags can reuse. It takes further headers.
function(troupe_precompile target)
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  target_link_libraries(${target} PRIVATE spdlog::spdlog)
  target_precompile_headers(${target} PRIVATE ${precompiled_headers} ${ARGN})
  # ccache knows the header by this text, since its 100 MB differ each time that it is compiled.
  set(header CMakeFiles/${target}.dir/cmake_pch.hxx)
  set(folders $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  add_custom_command(OUTPUT ${header}.gch.sum DEPENDS ${target} $<TARGET_OBJECTS:${target}>
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -E -P -dD -w
      "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>"
      -x c++ ${header} -o ${header}.gch.sum
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${target}_checksum DEPENDS ${header}.gch.sum)
endfunction()

function(troupe_use_precompiled target owner)
  target_precompile_headers(${target} REUSE_FROM ${owner})
  add_dependencies(${target} ${owner}_checksum)
endfunction()

troupe_precompile(precompiled)
troupe_precompile(precompiled_for_modules)
set_target_properties(precompiled_for_modules PROPERTIES POSITION_INDEPENDENT_CODE ON)
