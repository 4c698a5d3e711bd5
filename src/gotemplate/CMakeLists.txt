millrace_library(gotemplate LAYER 5 USES base model promql)
