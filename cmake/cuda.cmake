# The GPU module, which the program loads at run time.
option(TROUPE_CUDA "Build the GPU module if the CUDA toolkit is found" ON)
set(TROUPE_CUDA_ARCHITECTURES native CACHE STRING "Such as 80;90, or this machine's GPUs")

# The program would load a module that an earlier build has left behind.
macro(troupe_leave_gpu_out level reason)
  message(${level} "The GPU module is left out, since ${reason}")
  file(REMOVE ${PROJECT_BINARY_DIR}/libtroupe_gpu.so ${PROJECT_BINARY_DIR}/libtroupe_gpu_emulated.so)
  set(troupe_has_cuda OFF)
endmacro()

set(troupe_has_cuda OFF)
if(TROUPE_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublasLt)
    set(troupe_has_cuda ON)
  endif()
endif()
if(NOT troupe_has_cuda)
  troupe_leave_gpu_out(STATUS "no CUDA toolkit of version 12 or later is in use")
  return()
endif()

function(troupe_present_architectures result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities ERROR_QUIET)
  string(REGEX MATCHALL "([89]|[1-9][0-9])\\.[0-9]" found "${capabilities}")
  list(TRANSFORM found REPLACE "\\." "")
  list(REMOVE_DUPLICATES found)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Gives nvcc's complaint, if it cannot compile for this with this machine's g++.
function(troupe_try_nvcc result architecture)
  execute_process(
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20
      -arch=sm_${architecture} -x cu -M /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE complaint)
  if(status EQUAL 0)
    set(complaint "")
  endif()
  set(${result} "${complaint}" PARENT_SCOPE)
endfunction()

troupe_try_nvcc(complaint 80)
if(complaint)
  troupe_leave_gpu_out(WARNING "nvcc does not work")
  message(WARNING "${complaint}")
  return()
endif()

set(wanted ${TROUPE_CUDA_ARCHITECTURES})
if(NOT wanted OR wanted STREQUAL "native")
  troupe_present_architectures(wanted)
endif()
set(architectures "")
foreach(architecture ${wanted})
  troupe_try_nvcc(complaint ${architecture})
  if(complaint)
    message(WARNING "This nvcc cannot build for sm_${architecture}: ${complaint}")
  else()
    list(APPEND architectures ${architecture}-real)
  endif()
endforeach()
if(NOT architectures)
  # With PTX, which a driver can compile for any later GPU.
  set(architectures 80)
endif()

# The host's side is the same objects in the real module and in the emulated one.
file(GLOB gpu_host_sources CONFIGURE_DEPENDS gpu/*.cpp)
# The emulator has its own way to find NCCL's functions.
list(FILTER gpu_host_sources EXCLUDE REGEX "/nccl_loader\\.cpp$")
file(GLOB gpu_kernel_sources CONFIGURE_DEPENDS gpu/kernels/*.cu)
add_library(troupe_gpu_host OBJECT ${gpu_host_sources})
target_link_libraries(troupe_gpu_host PUBLIC troupe_base)
target_include_directories(troupe_gpu_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(troupe_gpu_host PROPERTIES POSITION_INDEPENDENT_CODE ON)
troupe_use_precompiled(troupe_gpu_host precompiled_for_modules)

# A module exports one symbol, so that it shares no function with the program by accident.
function(troupe_gpu_module target)
  target_link_libraries(${target} PRIVATE troupe_gpu_host)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/gpu/exports.map LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# Under a sanitizer the module is of use only emulated.
if(TROUPE_SANITIZE)
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CMAKE_CUDA_ARCHITECTURES ${architectures})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
# CMake knows this flag only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)

add_library(troupe_gpu MODULE ${gpu_kernel_sources} gpu/nccl_loader.cpp)
troupe_gpu_module(troupe_gpu)
target_link_libraries(troupe_gpu PRIVATE CUDA::cudart_static CUDA::cublasLt ${CMAKE_DL_LIBS})
add_dependencies(troupe troupe_gpu)

# Fused multiply-adds are written out, so that every kernel rounds a value in the same way.
set(nvcc_flags -fmad=false --expt-relaxed-constexpr -Xptxas=--warn-on-spills)
list(APPEND nvcc_flags -Xfatbin=-compress-all)
if(TROUPE_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()
target_compile_options(troupe_gpu PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
