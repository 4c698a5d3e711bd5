millrace_library(io LAYER 1 USES base)
