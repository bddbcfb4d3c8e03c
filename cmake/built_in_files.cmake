# Builds the web page and the OpenAPI description into the program.
file(GLOB page_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
configure_file(http/openapi.json openapi.json @ONLY)
set(built_in_files ${page_files} ${PROJECT_BINARY_DIR}/openapi.json)

add_custom_command(OUTPUT built_in_files.cpp
  DEPENDS ${built_in_files} cmake/write_built_in_files.cmake
  COMMAND ${CMAKE_COMMAND} "-Dfiles=${built_in_files}" -Doutput=built_in_files.cpp
    -P ${PROJECT_SOURCE_DIR}/cmake/write_built_in_files.cmake
  VERBATIM)
target_sources(troupe_http PRIVATE ${PROJECT_BINARY_DIR}/built_in_files.cpp)
