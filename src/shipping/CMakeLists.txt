millrace_library(shipping LAYER 7 USES base model io wal objstore storage db backup)
