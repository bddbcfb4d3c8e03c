# One static program that needs no library but fmt's headers, so that a bare cross compiler can
# build it. Debian's finds them in the host's /usr/include.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.cpp cpu/*.cpp selftest/*.cpp)
list(FILTER sources EXCLUDE REGEX "/base/(excerpt|json|log|version)\\.cpp$")
add_executable(check_kernels tests/arm/check_kernels.cpp ${sources})
target_include_directories(check_kernels PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(check_kernels PRIVATE FMT_HEADER_ONLY)
target_link_options(check_kernels PRIVATE -static -pthread)

include(cmake/instruction_sets.cmake)
