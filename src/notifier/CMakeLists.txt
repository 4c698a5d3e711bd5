millrace_library(notifier LAYER 2 USES base model io http)
