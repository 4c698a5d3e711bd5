# Writes the licences of the libraries that the product is built with to MILLRACE_LINKED_LICENSES.
# They are the -dev packages under [build] in packages.txt, so that none can be forgotten.

function(_millrace_package_license package out)
  set(file /usr/share/doc/${package}/copyright)
  if(NOT EXISTS ${file})
    set(${out} "This build did not use Debian's package. See the licence of the copy that it used.\n"
        PARENT_SCOPE)
    return()
  endif()
  file(READ ${file} text)
  if(package MATCHES "^libboost")
    # The file has megabytes of per-file notices, and this licence asks for none in a binary.
    string(REGEX MATCH "\nLicense: BSL-1.0\n [^\n]*(\n [^\n]*)*\n" text "${text}")
  endif()
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

function(_millrace_write_licenses output)
  set(list ${PROJECT_SOURCE_DIR}/scripts/packages.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
  file(READ ${list} sections)
  string(REGEX MATCH "\n\\[build\\][^[]*" section "${sections}")
  string(REGEX MATCHALL "\n[a-z0-9.+-]+-dev" packages "${section}")
  list(TRANSFORM packages STRIP)
  list(REMOVE_DUPLICATES packages)

  string(REPEAT "=" 80 rule)
  set(all "")
  foreach(package IN LISTS packages)
    _millrace_package_license(${package} text)
    string(APPEND all "${rule}\n${package}\n${rule}\n\n${text}\n")
  endforeach()

  # Debian's files only point to the texts that many packages share.
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" shared "${all}")
  list(REMOVE_DUPLICATES shared)
  foreach(file IN LISTS shared)
    if(EXISTS ${file})
      file(READ ${file} text)
      string(APPEND all "${rule}\n${file}\n${rule}\n\n${text}\n")
    endif()
  endforeach()

  file(WRITE ${output}.new "${all}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()

set(MILLRACE_LINKED_LICENSES ${PROJECT_BINARY_DIR}/linked-licenses.txt)
_millrace_write_licenses(${MILLRACE_LINKED_LICENSES})
