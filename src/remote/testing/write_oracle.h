#pragma once

#include <random>
#include <set>
#include <string>
#include <string_view>

#include "remote/write/write_decoder.h"

namespace millrace::remote {

// A request that breaks no write rule. An unusual encoding has its fields in any order, repeated
// and unknown fields, padded varints, and repeated numbers both packed and not.
std::string RandomWriteRequest(WriteProtocol protocol, bool unusual_encoding,
                               std::mt19937_64& random);

// A line for each sample, histogram, exemplar and distinct metadata entry. Each of the first three
// carries its series' number and labels, and its place among that series' entries of its kind.
using WriteContents = std::set<std::string>;

WriteContents ContentsOfBatch(const storage::WriteBatch& batch);
// Throws if libprotobuf refuses the message.
WriteContents ContentsByLibprotobuf(const std::string& message, WriteProtocol protocol);

}  // namespace millrace::remote
