# Writes OUTPUT, which defines head::ImageLayout() as a hash of FILES.
cmake_minimum_required(VERSION 3.25)

foreach(source IN LISTS FILES)
  file(SHA256 ${source} one)
  string(SHA256 all "${all}${one}")
endforeach()
file(WRITE ${OUTPUT} "#include \"head/image_layout.h\"
std::string_view millrace::head::ImageLayout() { return \"${all}\"; }
")
