millrace_library(block LAYER 4 USES base model io codec storage LINKS PkgConfig::zstd)
