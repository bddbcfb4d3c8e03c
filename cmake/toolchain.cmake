set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-g1")

function(troupe_cxx_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
endfunction()

# A compiler that fuses a * b + c where it sees fit would give a token other bits in another tile.
troupe_cxx_options(-ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  # As on x86, where most tests run. The second silences notes about what g++ 10 changed.
  troupe_cxx_options(-fsigned-char -Wno-psabi)
endif()
troupe_cxx_options(-Wall -Wextra -Wpedantic -Wshadow)
# Designated initializers leave out the fields that keep their defaults.
troupe_cxx_options(-Wno-missing-field-initializers)
if(TROUPE_WERROR)
  troupe_cxx_options(-Werror)
endif()

if(TROUPE_SANITIZE)
  troupe_cxx_options(-fsanitize=${TROUPE_SANITIZE} -fno-sanitize-recover=all)
  # CAF's packaged library hides the type information that the vptr check reads.
  troupe_cxx_options(-fno-sanitize=vptr -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TROUPE_SANITIZE})
  if(TROUPE_SANITIZE MATCHES undefined AND NOT TROUPE_FUZZERS)
    # The tables behind UBSan's messages take 170 MB, which every start and every leak check walks.
    # A finding is SIGILL instead, whose stack AddressSanitizer prints under handle_sigill=1.
    troupe_cxx_options(-fsanitize-undefined-trap-on-error)
    # Under -Og, g++ 12 warns about its own std::stop_source, and fails xxHash's forced inlining.
    troupe_cxx_options(-Og -Wno-maybe-uninitialized -DXXH_NO_INLINE_HINTS=1)
  endif()
  # Relocating the sanitizers' tables would be most of the time that a program takes to start.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
  if(TROUPE_SANITIZE STREQUAL "thread")
    # Asio has fences, which it cannot see. That could only add reports, and hides none.
    set_source_files_properties(http/server.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan)
  endif()
endif()

find_program(ccache_program ccache)
if(ccache_program)
  # Paths relative to the checkout let one cache serve every clone.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
    CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_PCH_EXTSUM=1 ${ccache_program})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold has_mold)
if(has_mold)
  add_link_options(-fuse-ld=mold)
endif()
