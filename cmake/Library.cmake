# millrace_library(NAME LAYER n [USES library...] [LINKS target...] [TEST_LINKS target...])
#
# Makes `millrace_NAME` from the sources in and below the folder, `millrace_NAME_testing` from its
# testing/ folder, and `NAME_test` from its *_test.cc files.
# The build fails if the folder includes a
# header of a library that USES does not name, or if USES names one that is not in a lower layer.
#
# If any file of the library starts a thread, its tests get the label `threads`, and the target
# `threaded_tests` builds them. ThreadSanitizer runs all of those tests, and no others.
function(millrace_library name)
  cmake_parse_arguments(arg "" "LAYER" "USES;LINKS;TEST_LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.h)
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$|/src/${name}/testing/")
  set(target millrace_${name})

  set(checked ${CMAKE_CURRENT_BINARY_DIR}/includes_checked)
  add_custom_command(
    OUTPUT ${checked}
    COMMAND ${CMAKE_COMMAND} "-DALLOWED=${name};${arg_USES}" "-DFILES=${sources}"
            -DSTAMP=${checked} -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    DEPENDS ${sources}
    COMMENT "Checking the includes of ${name}"
    VERBATIM)

  add_library(${target} STATIC ${sources} ${checked})
  set_target_properties(${target} PROPERTIES MILLRACE_LAYER ${arg_LAYER} LINKER_LANGUAGE CXX)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC ${arg_LINKS})
  foreach(used IN LISTS arg_USES)
    get_target_property(layer millrace_${used} MILLRACE_LAYER)
    if(NOT layer LESS arg_LAYER)
      message(FATAL_ERROR "${name} (layer ${arg_LAYER}) may not use ${used} (layer ${layer})")
    endif()
    target_link_libraries(${target} PUBLIC millrace_${used})
  endforeach()

  if(BUILD_TESTING)
    _millrace_tests(${name} "${arg_USES}" "${arg_TEST_LINKS}")
  endif()
endfunction()

add_custom_target(threaded_tests)

function(_millrace_starts_threads result)
  file(GLOB_RECURSE files *.cc)
  foreach(source IN LISTS files)
    file(STRINGS ${source} starts LIMIT_COUNT 1 REGEX "std::(j?thread|async)|NewThreadPool|WorkQueue")
    if(starts)
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

function(_millrace_tests name uses links)
  list(TRANSFORM uses REPLACE "(.+)" "millrace_\\1_testing")
  set(support millrace_${name}_testing)
  file(GLOB helpers CONFIGURE_DEPENDS testing/*.cc)
  if(helpers)
    add_library(${support} STATIC ${helpers})
    target_link_libraries(${support} PUBLIC millrace_${name} GTest::gmock ${uses} ${links})
  else()
    add_library(${support} INTERFACE)
    target_link_libraries(${support} INTERFACE millrace_${name} GTest::gmock ${uses} ${links})
  endif()

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cc)
  if(tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE ${support} GTest::gtest_main)
    # Optimizing test bodies costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    set(properties "")
    _millrace_starts_threads(has_threads)
    if(has_threads)
      add_dependencies(threaded_tests ${name}_test)
      set(properties PROPERTIES LABELS threads)
    endif()
    gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST ${properties})
  endif()
endfunction()
