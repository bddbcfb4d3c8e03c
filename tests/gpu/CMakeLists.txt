# The kernels, compiled by g++ for the emulator.
add_library(troupe_gpu_kernels_emulated OBJECT ${gpu_kernel_sources})
set_target_properties(troupe_gpu_kernels_emulated PROPERTIES POSITION_INDEPENDENT_CODE ON)
troupe_emulate_cuda(troupe_gpu_kernels_emulated)

add_library(troupe_gpu_emulated MODULE)
troupe_gpu_module(troupe_gpu_emulated)
target_link_libraries(troupe_gpu_emulated PRIVATE troupe_gpu_kernels_emulated)

add_executable(launch_shapes ${PROJECT_SOURCE_DIR}/bench/launch_shapes.cpp)
target_link_libraries(launch_shapes PRIVATE
  troupe_selftest troupe_gpu_host troupe_gpu_kernels_emulated)
set_target_properties(launch_shapes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gpu_tests ${sources})
target_link_libraries(gpu_tests PRIVATE
  test_support troupe_selftest troupe_gpu_host troupe_gpu_kernels_emulated)
troupe_use_precompiled(gpu_tests precompiled_for_tests)
add_test(NAME gpu COMMAND gpu_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(gpu PROPERTIES TIMEOUT 900)
