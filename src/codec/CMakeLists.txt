millrace_library(codec LAYER 2 USES base model)
