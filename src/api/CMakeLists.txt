millrace_library(api LAYER 8
                 USES base model http storage tenancy promql db query_cache remote arrow config formats
                      otlp backup notifier peers rules shipping
                 LINKS millrace_web_ui_assets)
