# Runs within `cmake --install`, for the files that depend on its --prefix or on the built program.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
cmake_path(ABSOLUTE_PATH bin_folder BASE_DIRECTORY "${prefix}")
cmake_path(ABSOLUTE_PATH data_folder BASE_DIRECTORY "${prefix}")

# By way of file(INSTALL), which heeds DESTDIR and keeps the manifest.
string(RANDOM unique)
set(draft "${program}.installing-${unique}")
macro(install_draft folder name)
  file(INSTALL "${draft}" DESTINATION "${folder}" RENAME ${name})
  file(REMOVE "${draft}")
endmacro()

macro(install_completion shell folder name)
  execute_process(COMMAND "${program}" completion ${shell}
    OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
  file(WRITE "${draft}" "${script}")
  install_draft("${data_folder}/${folder}" ${name})
endmacro()

configure_file("${CMAKE_CURRENT_LIST_DIR}/../deploy/systemd/troupe.service.in" "${draft}" @ONLY)
install_draft("${prefix}/lib/systemd/system" troupe.service)
install_completion(bash bash-completion/completions troupe)
install_completion(zsh zsh/site-functions _troupe)
install_completion(fish fish/vendor_completions.d troupe.fish)
