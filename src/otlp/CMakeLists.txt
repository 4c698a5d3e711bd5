find_package(simdjson REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

millrace_library(otlp LAYER 6 USES base model http storage promql remote
                 LINKS simdjson::simdjson PkgConfig::isal)
