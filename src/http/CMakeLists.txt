find_package(Boost 1.81 REQUIRED CONFIG)

millrace_library(http LAYER 7 USES base model storage db remote LINKS Boost::headers)
