find_package(CLI11 REQUIRED)
find_package(simdjson REQUIRED)
find_package(yaml-cpp REQUIRED)

millrace_library(cli LAYER 8 USES base model io storage promql db remote arrow formats thanos http
                 LINKS CLI11::CLI11 yaml-cpp simdjson::simdjson)
target_compile_definitions(millrace_cli PRIVATE MILLRACE_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, but it must be optimized all the same. The linker keeps the first copy of
# each inline function and template, which is this library's, for every layer to call.

add_executable(millrace main.cc)
target_link_libraries(millrace PRIVATE millrace_cli)
set_target_properties(millrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
