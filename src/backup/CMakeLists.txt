millrace_library(backup LAYER 6 USES base model io objstore block db)
