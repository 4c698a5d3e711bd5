find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CURL 7.84 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(crypt REQUIRED IMPORTED_TARGET libxcrypt)

millrace_library(http LAYER 1 USES base
                 LINKS Boost::headers CURL::libcurl OpenSSL::SSL PkgConfig::crypt)
