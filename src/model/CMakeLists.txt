pkg_check_modules(re2 REQUIRED IMPORTED_TARGET GLOBAL re2)

# Tests write labels and selectors as text, which PromQL's parser reads.
millrace_library(model LAYER 1 USES base LINKS PkgConfig::re2 PkgConfig::xxhash
                 TEST_LINKS millrace_promql)
