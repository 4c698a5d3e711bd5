millrace_library(codec LAYER 2 USES base model TEST_LINKS PkgConfig::hwy)
target_link_libraries(millrace_codec PRIVATE PkgConfig::hwy)
# At -O2, g++ makes vector code only of loops whose length it knows.
target_compile_options(millrace_codec PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
