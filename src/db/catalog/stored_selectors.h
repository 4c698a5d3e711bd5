#pragma once

// Selectors as the manifest and the records of peers hold them: see docs/formats/manifest.md.

#include <vector>

#include "base/bytes.h"
#include "model/matcher.h"

namespace millrace::db {

void PutSelector(ByteBuffer& out, const Selector& selector);
void PutSelectors(ByteBuffer& out, const std::vector<Selector>& selectors);

// An invalid matcher makes `in` fail.
Selector ReadSelector(ByteReader& in);
std::vector<Selector> ReadSelectors(ByteReader& in);

}  // namespace millrace::db
