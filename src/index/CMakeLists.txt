millrace_library(index LAYER 2 USES base model)
