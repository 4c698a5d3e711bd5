millrace_library(server LAYER 9
                 USES base model io http storage tenancy db backup arrow thanos otlp config api
                      notifier peers rules objstore shipping)
target_compile_definitions(millrace_server PRIVATE MILLRACE_VERSION="${PROJECT_VERSION}")
