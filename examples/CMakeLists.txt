add_executable(arrow_example arrow_example.cc)
target_link_libraries(arrow_example PRIVATE millrace::arrow)

add_test(NAME example.arrow COMMAND arrow_example)
set_tests_properties(example.arrow PROPERTIES PASS_REGULAR_EXPRESSION [[
__name__=temperature room=attic: 1000=12.5 2000=13
__name__=temperature room=cellar: 1000=8
skipped 1 row; the remote-read reply has [0-9]+ bytes
]])
