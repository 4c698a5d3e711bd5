millrace_library(storage LAYER 3 USES base model)
