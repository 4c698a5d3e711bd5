find_package(OpenSSL REQUIRED)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)

millrace_library(thanos LAYER 6 USES base model codec storage remote
                 LINKS PkgConfig::grpc PkgConfig::xxhash OpenSSL::SSL absl::synchronization)
