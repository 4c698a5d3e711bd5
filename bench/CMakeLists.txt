if(NOT BUILD_TESTING OR MILLRACE_SANITIZERS)
  return()
endif()

find_package(benchmark REQUIRED)

add_executable(decode_bench decode_bench.cc allocation_count.cc)
target_link_libraries(decode_bench PRIVATE
  millrace_remote millrace_remote_oracle benchmark::benchmark_main)

add_executable(month_bench month_bench.cc)
target_link_libraries(month_bench PRIVATE millrace_db)

add_executable(arrow_bench arrow_bench.cc)
target_link_libraries(arrow_bench PRIVATE millrace_arrow_testing benchmark::benchmark)
