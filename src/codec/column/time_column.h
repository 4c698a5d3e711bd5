#pragma once

#include <span>

#include "base/bytes.h"
#include "model/time.h"

namespace millrace::codec {

// `times` do not fall. Writes an integer column, and knows one more encoding. Where most readings
// are a little off their schedule, a difference would hold the jitter of two. So it stores the slot
// and the jitter apart:
//
//   times   1002  1300  1603  2201     step 300, slots 0 1 2 4, and 1002 1000 1003 1001
void PutTimeColumn(std::span<const Timestamp> times, ByteBuffer& out);

}  // namespace millrace::codec
