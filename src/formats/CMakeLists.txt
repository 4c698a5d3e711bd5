find_package(FastFloat REQUIRED)
find_package(ZLIB REQUIRED)
find_package(simdjson REQUIRED)
find_package(yaml-cpp REQUIRED)

millrace_library(formats LAYER 7 USES base model io http codec storage promql remote arrow
                 LINKS FastFloat::fast_float ZLIB::ZLIB PkgConfig::zstd simdjson::simdjson yaml-cpp)
if(BUILD_TESTING)
  target_compile_definitions(formats_test PRIVATE
    OPENMETRICS_CASES="${PROJECT_SOURCE_DIR}/../shared/data/openmetrics")
endif()
