millrace_library(tenancy LAYER 4 USES base model http storage)
