pkg_check_modules(re2 REQUIRED IMPORTED_TARGET GLOBAL re2)

millrace_library(model LAYER 1 USES base LINKS PkgConfig::re2)
