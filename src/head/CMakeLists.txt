millrace_library(head LAYER 4 USES base model index storage)

set(layout ${CMAKE_CURRENT_BINARY_DIR}/image_layout.cc)
file(GLOB laid_out CONFIGURE_DEPENDS ../base/*.h ../model/*.h ../model/*.cc ../index/*.h ../index/*.cc *.h *.cc)
list(FILTER laid_out EXCLUDE REGEX "_test\\.cc$")
add_custom_command(
  OUTPUT ${layout}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${laid_out}" -DOUTPUT=${layout}
          -P ${PROJECT_SOURCE_DIR}/cmake/HashSources.cmake
  DEPENDS ${laid_out}
  COMMENT "Hashing the layout of a head"
  VERBATIM)
set_source_files_properties(${layout} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(millrace_head PRIVATE ${layout})
