find_package(OpenSSL REQUIRED)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET GLOBAL libnghttp2)

millrace_library(thanos LAYER 6 USES base model codec http storage tenancy remote
                 LINKS PkgConfig::nghttp2 PkgConfig::xxhash OpenSSL::SSL)
