# Only these files may use wider instructions; the program picks among them at run time.
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(avx512_bf16_flags ${avx512_flags} -mavx512bf16)
set(avx2_vnni_flags ${avx2_flags} -mavxvnni)
set(avx512_vnni_flags ${avx512_flags} -mavx512vnni)
# On Arm, g++ would move a tile's loads ahead until its sums spill.
set(neon_flags $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(neon_dot_flags ${neon_flags} -march=armv8.2-a+dotprod)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets avx2 avx2_vnni avx512 avx512_vnni avx512_bf16)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(instruction_sets neon neon_dot)
endif()
foreach(set ${instruction_sets})
  set_source_files_properties(cpu/kernels/${set}.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;${${set}_flags}" SKIP_PRECOMPILE_HEADERS ON)
endforeach()

# Sanitizing these takes minutes, which is of no use where they cannot run, or for finding races.
if(TROUPE_SANITIZE)
  file(READ /proc/cpuinfo processor)
  foreach(set avx2_vnni avx512 avx512_vnni avx512_bf16)
    string(REPLACE avx2 avx feature ${set})
    if(NOT processor MATCHES " ${feature}f?[ \n]" OR TROUPE_SANITIZE STREQUAL "thread")
      set_property(SOURCE cpu/kernels/${set}.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
    endif()
  endforeach()
endif()
