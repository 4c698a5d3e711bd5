find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CURL 7.84 REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(crypt REQUIRED IMPORTED_TARGET libxcrypt)

millrace_library(http LAYER 7 USES base model storage promql db remote arrow formats
                 LINKS Boost::headers CURL::libcurl fmt::fmt OpenSSL::SSL PkgConfig::crypt
                       millrace_page_assets)

# Asio puts fences around handlers, which ThreadSanitizer cannot follow. Its locks order them too.
if(MILLRACE_SANITIZERS STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(millrace_http PRIVATE -Wno-tsan)
endif()
