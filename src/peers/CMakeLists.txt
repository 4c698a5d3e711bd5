millrace_library(peers LAYER 6 USES base model io codec storage db
                 LINKS PkgConfig::xxhash PkgConfig::zstd)
