#pragma once

// Reads OTLP's attributes as pairs of texts.

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/labels.h"

namespace millrace::otlp {

// Owns the texts that are not in the request, such as escaped names.
class TextStore {
 public:
  // Valid until Clear().
  std::string_view Keep(std::string text) {
    bytes_ += sizeof(std::string) + text.size();
    return texts_.emplace_back(std::move(text));
  }
  void Clear() {
    texts_.clear();
    bytes_ = 0;
  }
  size_t bytes() const { return bytes_; }

 private:
  std::deque<std::string> texts_;
  size_t bytes_ = 0;
};

// In one list. It bounds the work that a resource adds to each of its series.
inline constexpr size_t kMaxAttributes = 4096;
// Of lists and maps inside an attribute's value.
inline constexpr int kMaxValueDepth = 32;

// Replaces `out` with the KeyValues in the fields `tag` of `message`, as sent. A value that is not
// a string reads as it does in Prometheus: bytes in base64, and lists and maps as JSON. Broken
// protobuf is InvalidArgument, and more than the limits above OutOfRange.
absl::Status ReadAttributes(std::string_view message, uint32_t tag, TextStore& texts,
                            std::vector<LabelView>& out);

}  // namespace millrace::otlp
