millrace_library(promql LAYER 4 USES base model storage LINKS PkgConfig::xxhash PkgConfig::hwy)
# Lets the compiler vectorize loops over steps that compare. Neither option changes a result.
target_compile_options(millrace_promql PRIVATE -ftree-vectorize -fno-trapping-math)
