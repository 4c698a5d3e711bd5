millrace_library(db LAYER 5
                 USES base model io codec index wal objstore storage head block tenancy
                 LINKS PkgConfig::xxhash)

if(BUILD_TESTING)
  target_compile_definitions(db_test
                             PRIVATE MILLRACE_FIXTURES_DIR="${PROJECT_SOURCE_DIR}/tests/fixtures")
endif()
