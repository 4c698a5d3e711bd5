find_package(FastFloat REQUIRED)
find_package(ZLIB REQUIRED)
find_package(simdjson REQUIRED)

millrace_library(formats LAYER 6 USES base model io codec storage remote
                 LINKS FastFloat::fast_float ZLIB::ZLIB PkgConfig::zstd simdjson::simdjson)
