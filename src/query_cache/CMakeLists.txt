millrace_library(query_cache LAYER 6 USES base model storage promql db)
