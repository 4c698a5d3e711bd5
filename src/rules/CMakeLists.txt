millrace_library(rules LAYER 6 USES base model io index storage tenancy promql db gotemplate notifier
                 LINKS PkgConfig::xxhash TEST_LINKS millrace_config)
