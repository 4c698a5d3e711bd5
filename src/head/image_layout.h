#pragma once

#include <string_view>

namespace millrace::head {

// A hash of all the source code that decides how a head lies in memory. An image may be restored
// only under the layout that captured it.
std::string_view ImageLayout();

}  // namespace millrace::head
