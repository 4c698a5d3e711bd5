millrace_library(wal LAYER 2 USES base io)
