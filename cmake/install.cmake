# What `cmake --install` puts under the prefix. The GPU module is the component "gpu", and all else
# is "program", so that each can be a package.
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)

install(TARGETS troupe)

# The program finds the module relative to itself, so an installed tree may be moved.
set(module_folder ${CMAKE_INSTALL_LIBDIR}/troupe)
file(RELATIVE_PATH module_folder_from_program
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/troupe)
set_source_files_properties(cli/gpu_loader.cpp PROPERTIES COMPILE_DEFINITIONS
  "TROUPE_MODULE_FOLDER=\"${module_folder_from_program}\"")
if(TARGET troupe_gpu)
  # As a plain file, it keeps its search path to the toolkit's cuBLASLt.
  install(FILES $<TARGET_FILE:troupe_gpu> DESTINATION ${module_folder} COMPONENT gpu)
endif()

install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES deploy/troupe.yaml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(FILES deploy/systemd/troupe.sysusers DESTINATION lib/sysusers.d RENAME troupe.conf)

# The licences of what is compiled into the program. picojson's is the head of its source.
set(licenses ${CMAKE_INSTALL_DOCDIR}/licenses)
install(FILES ${xgrammar_sources}/LICENSE ${xgrammar_sources}/NOTICE
  DESTINATION ${licenses}/xgrammar)
file(READ ${xgrammar_sources}/3rdparty/picojson/picojson.h picojson)
string(FIND "${picojson}" "*/" notice_length)
string(SUBSTRING "${picojson}" 0 ${notice_length} picojson)
file(WRITE ${PROJECT_BINARY_DIR}/licenses/picojson "${picojson}*/\n")
install(FILES ${PROJECT_BINARY_DIR}/licenses/picojson DESTINATION ${licenses})
foreach(package libcli11-dev nlohmann-json3-dev)
  string(REGEX REPLACE "^lib|3?-dev$" "" library ${package})
  install(FILES /usr/share/doc/${package}/copyright
    DESTINATION ${licenses} RENAME ${library} OPTIONAL)
endforeach()

install(CODE "
  set(program [[$<TARGET_FILE:troupe>]])
  set(bin_folder [[${CMAKE_INSTALL_BINDIR}]])
  set(data_folder [[${CMAKE_INSTALL_DATADIR}]])
  include([[${CMAKE_CURRENT_LIST_DIR}/install_generated.cmake]])")
