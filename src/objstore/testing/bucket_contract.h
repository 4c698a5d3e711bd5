#pragma once

#include <cstdint>
#include <string>

#include "objstore/bucket.h"

namespace millrace::objstore {

// Bytes that differ at each offset, so that a misplaced part shows.
std::string PatternOfSize(size_t size);

// Expects of an empty bucket all that objstore/bucket.h promises, and leaves it empty.
void ExpectBucketContract(Bucket& bucket);

}  // namespace millrace::objstore
