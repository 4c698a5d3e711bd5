# The `fuzz` preset builds these for a search, and `asan` to replay the corpus. In the others they
# are only listed, for clang-tidy.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(millrace_fuzz EXCLUDE_FROM_ALL ${sources})

# Only these parts of their libraries are needed, and none of them uses GoogleTest.
set(borrowed
    api/multipart.cc api/parameters.cc api/query/query_parameters.cc
    cli/query/query_answer.cc cli/query/query_output.cc cli/transfer/server_reply.cc
    io/testing/sim_contents.cc io/testing/sim_file_system.cc io/testing/sim_tree.cc
    model/testing/label_text.cc model/testing/sample_values.cc storage/testing/model_store.cc)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(millrace_fuzz_borrowed STATIC EXCLUDE_FROM_ALL ${borrowed})
target_link_libraries(millrace_fuzz_borrowed PUBLIC
  millrace_io millrace_http millrace_promql millrace_formats)
set_target_properties(millrace_fuzz_borrowed PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

target_include_directories(millrace_fuzz PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(millrace_fuzz PRIVATE
  millrace_fuzz_borrowed millrace_arrow millrace_backup millrace_db millrace_formats millrace_promql
  millrace_config millrace_gotemplate millrace_otlp millrace_peers millrace_shipping millrace_thanos)

set_target_properties(millrace_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_options(millrace_fuzz PRIVATE -fsanitize=fuzzer)

if(MILLRACE_SANITIZERS MATCHES "fuzzer")
  # Coverage of the checks themselves would steer the search away from the parsers.
  list(FILTER borrowed INCLUDE REGEX "/testing/")
  set_source_files_properties(${sources} ${borrowed} PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  set_target_properties(millrace_fuzz PROPERTIES UNITY_BUILD OFF)
elseif(MILLRACE_SANITIZERS)
  # libFuzzer refuses to run a program in which nothing reports coverage.
  target_compile_options(millrace_fuzz PRIVATE -fsanitize=fuzzer-no-link)
endif()
