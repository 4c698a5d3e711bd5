find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET GLOBAL liblz4)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/ipc_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/ipc/ipc.fbs
  DEPENDS ipc/ipc.fbs
  VERBATIM)

millrace_library(arrow LAYER 6 USES base model io storage remote
                 LINKS PkgConfig::zstd PkgConfig::lz4)
target_sources(millrace_arrow PRIVATE ${generated}/ipc_generated.h)
target_include_directories(millrace_arrow SYSTEM PRIVATE ${generated})
target_include_directories(millrace_arrow PUBLIC ${PROJECT_SOURCE_DIR}/include)
add_library(millrace::arrow ALIAS millrace_arrow)
