find_package(yaml-cpp REQUIRED)

millrace_library(config LAYER 6 USES base model io http tenancy promql db LINKS yaml-cpp)
