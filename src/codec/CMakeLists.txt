millrace_library(codec LAYER 2 USES base model TEST_LINKS PkgConfig::hwy)
target_link_libraries(millrace_codec PRIVATE PkgConfig::hwy)
