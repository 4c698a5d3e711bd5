millrace_library(promql LAYER 4 USES base model storage)
