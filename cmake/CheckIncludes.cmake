# Fails if one of FILES includes "folder/..." for a folder that is not in ALLOWED.
cmake_minimum_required(VERSION 3.25)

foreach(source IN LISTS FILES)
  file(STRINGS ${source} includes REGEX "^#include \"[a-z_]+/")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^#include \"([a-z_]+)/.*" "\\1" folder "${include}")
    if(NOT folder IN_LIST ALLOWED)
      message(FATAL_ERROR "${source}: ${include} is outside the libraries that this one uses")
    endif()
  endforeach()
endforeach()
file(TOUCH ${STAMP})
