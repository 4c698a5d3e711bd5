find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

millrace_library(remote LAYER 5 USES base model storage LINKS PkgConfig::snappy PkgConfig::zstd)
