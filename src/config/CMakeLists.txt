find_package(yaml-cpp REQUIRED)

millrace_library(config LAYER 7 USES base model io http objstore tenancy promql db otlp notifier
  gotemplate rules LINKS yaml-cpp)
