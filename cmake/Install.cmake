# What `cmake --install` puts in place, once the target `installable` is built.

include(GNUInstallDirs)

set(staged ${PROJECT_BINARY_DIR}/installable)
add_custom_command(
  OUTPUT ${staged}/millrace.1.gz ${staged}/millrace ${staged}/_millrace ${staged}/millrace.fish
  COMMAND millrace manual > millrace.1
  COMMAND gzip --best --no-name --force millrace.1
  COMMAND millrace completion bash > ${staged}/millrace
  COMMAND millrace completion zsh > _millrace
  COMMAND millrace completion fish > millrace.fish
  DEPENDS $<TARGET_FILE:millrace>
  WORKING_DIRECTORY ${staged}
  COMMENT "Writing the manual page and the completion scripts")
file(MAKE_DIRECTORY ${staged})
add_custom_target(installable ALL DEPENDS ${staged}/millrace.1.gz)
add_dependencies(installable millrace)

set(share ${CMAKE_INSTALL_DATADIR})
install(TARGETS millrace)
install(FILES ${staged}/millrace.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${staged}/millrace DESTINATION ${share}/bash-completion/completions)
install(FILES ${staged}/_millrace DESTINATION ${share}/zsh/vendor-completions)
install(FILES ${staged}/millrace.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES README.md CHANGELOG.md LICENSE ${PROJECT_BINARY_DIR}/third-party-licenses.txt TYPE DOC)
install(FILES deploy/debian/copyright TYPE DOC)
install(DIRECTORY docs TYPE DOC)
# What the docs link to goes beside them, at the same paths as in the source tree.
foreach(linked deploy/alerts.yml deploy/grafana-dashboard.json deploy/helm
               examples/arrow_example.cc include/millrace/arrow.h tests/fixtures/README.md)
  cmake_path(GET linked PARENT_PATH parent)
  if(IS_DIRECTORY ${PROJECT_SOURCE_DIR}/${linked})
    install(DIRECTORY ${linked} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${parent})
  else()
    install(FILES ${linked} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${parent})
  endif()
endforeach()
install(FILES deploy/alerts.yml deploy/grafana-dashboard.json DESTINATION ${share}/millrace)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME millrace.conf)

# The unit names the binary, and the prefix is known only when installing.
install(CODE "
  set(bin_dir \"${CMAKE_INSTALL_BINDIR}\")
  cmake_path(ABSOLUTE_PATH bin_dir BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file(\"${PROJECT_SOURCE_DIR}/deploy/systemd/millrace.service.in\"
                 \"${staged}/millrace.service\" @ONLY)")
install(FILES ${staged}/millrace.service DESTINATION lib/systemd/system)
