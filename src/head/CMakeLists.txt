millrace_library(head LAYER 4 USES base model index storage)
