if(NOT BUILD_TESTING)
  return()
endif()

set(MILLRACE_PROMQL_SCRIPTS ${PROJECT_SOURCE_DIR}/../shared/data/promql
    CACHE PATH "A folder of Prometheus's PromQL test scripts")

add_executable(promql_scripts_test
  answer_check.cc script.cc script_runner.cc script_store.cc scripts_test.cc series_notation.cc)
target_link_libraries(promql_scripts_test PRIVATE
  millrace_promql millrace_db millrace_io_testing GTest::gtest_main)
target_compile_options(promql_scripts_test PRIVATE -O0)
gtest_discover_tests(promql_scripts_test TEST_PREFIX promql. DISCOVERY_MODE PRE_TEST
  PROPERTIES ENVIRONMENT PROMQL_SCRIPTS=${MILLRACE_PROMQL_SCRIPTS})
