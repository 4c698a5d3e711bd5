find_package(EXPAT REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(simdjson REQUIRED)

millrace_library(objstore LAYER 2 USES base io http
                 LINKS EXPAT::EXPAT OpenSSL::Crypto simdjson::simdjson)
if(BUILD_TESTING)
  target_compile_definitions(objstore_test
                             PRIVATE MILLRACE_S3_SERVER="${PROJECT_SOURCE_DIR}/scripts/s3-server")
endif()
