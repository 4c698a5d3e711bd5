millrace_library(db LAYER 5 USES base model io index wal storage head block)
