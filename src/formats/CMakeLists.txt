find_package(ZLIB REQUIRED)

millrace_library(formats LAYER 6 USES base model io codec storage LINKS ZLIB::ZLIB)
