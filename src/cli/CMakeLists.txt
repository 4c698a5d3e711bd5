find_package(CLI11 REQUIRED)
find_package(simdjson REQUIRED)

millrace_library(cli LAYER 10
                 USES base model io http codec storage promql db remote arrow thanos config formats api server
                      objstore backup rules shipping
                 LINKS CLI11::CLI11 simdjson::simdjson)
target_compile_definitions(millrace_cli PRIVATE MILLRACE_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, but it must be optimized all the same. The linker keeps the first copy of
# each inline function and template, which is this library's, for every layer to call.

add_executable(millrace main.cc)
target_link_libraries(millrace PRIVATE millrace_cli)
set_target_properties(millrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
