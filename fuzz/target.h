#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace {

struct FuzzTarget {
  std::string_view name;
  // Aborts if the input makes the product break a promise.
  void (*run)(std::string_view input);
  // Inputs that the product's own writers make, beside those in corpus/NAME. May be null.
  std::vector<std::string> (*seeds)() = nullptr;
  // The format is full of lengths and offsets, which few changes of size would leave right.
  bool prefers_equal_size = false;
};

extern const FuzzTarget kAccessFileTarget;
extern const FuzzTarget kArrowTarget;
extern const FuzzTarget kBlockTarget;
extern const FuzzTarget kConfigFileTarget;
extern const FuzzTarget kCsvTarget;
extern const FuzzTarget kExpositionTarget;
extern const FuzzTarget kGenerationTarget;
extern const FuzzTarget kBucketEntryTarget;
extern const FuzzTarget kGrpcRequestTarget;
extern const FuzzTarget kGrpcSessionTarget;
extern const FuzzTarget kHttpRequestTarget;
extern const FuzzTarget kJsonTarget;
extern const FuzzTarget kLineProtocolTarget;
extern const FuzzTarget kLogTarget;
extern const FuzzTarget kOtlpJsonTarget;
extern const FuzzTarget kOtlpProtobufTarget;
extern const FuzzTarget kPeerTarget;
extern const FuzzTarget kPromBlockTarget;
extern const FuzzTarget kPromQlTarget;
extern const FuzzTarget kPromWalTarget;
extern const FuzzTarget kReadReplyTarget;
extern const FuzzTarget kReadRequestTarget;
extern const FuzzTarget kRuleFileTarget;
extern const FuzzTarget kSavedQueriesTarget;
extern const FuzzTarget kShortTextTarget;
extern const FuzzTarget kStateFileTarget;
extern const FuzzTarget kTemplateTarget;
extern const FuzzTarget kVictoriaExportTarget;
extern const FuzzTarget kWriteRequestTarget;

}  // namespace millrace
