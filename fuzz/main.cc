// libFuzzer's hooks. It ignores flags that start with two dashes, so those are ours:
//
//   --target=NAME  runs that target; without it, the names are printed
//   --seeds=DIR    first writes the target's seeds there

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <span>

#include "base/log.h"
#include "fuzz/target.h"

namespace millrace {
namespace {

constexpr std::array kFuzzTargets = {
    &kArrowTarget,        &kBlockTarget,          &kCsvTarget,
    &kExpositionTarget,   &kGrpcRequestTarget,    &kHttpRequestTarget,
    &kJsonTarget,         &kLineProtocolTarget,   &kLogTarget,
    &kPromBlockTarget,    &kPromQlTarget,         &kReadReplyTarget,
    &kReadRequestTarget,  &kWriteRequestTarget,   &kPromWalTarget,
    &kSavedQueriesTarget, &kVictoriaExportTarget, &kOtlpJsonTarget,
    &kOtlpProtobufTarget, &kGenerationTarget,     &kTemplateTarget,
    &kPeerTarget,         &kRuleFileTarget,       &kBucketEntryTarget,
    &kConfigFileTarget,   &kAccessFileTarget,     &kStateFileTarget,
    &kShortTextTarget,    &kGrpcSessionTarget};

const FuzzTarget* chosen_target = nullptr;

std::string_view FlagValue(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

const FuzzTarget& TargetNamed(std::string_view name) {
  for (const FuzzTarget* target : kFuzzTargets) {
    if (target->name == name) return *target;
  }
  if (!name.empty()) std::cerr << "There is no target " << name << ". The targets are:\n";
  for (const FuzzTarget* target : kFuzzTargets) std::cout << target->name << '\n';
  std::exit(name.empty() ? 0 : 2);
}

void WriteSeeds(const FuzzTarget& target, const std::string& dir) {
  if (target.seeds == nullptr) return;
  for (int number = 0; const std::string& seed : target.seeds()) {
    std::ofstream file(dir + "/seed-" + std::to_string(number++), std::ios::binary);
    MR_CHECK((file << seed).flush().good());
  }
}

}  // namespace
}  // namespace millrace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::span<char*> arguments(*argv, *argc);
  millrace::ConfigureLog(millrace::LogLevel::kOff, millrace::LogFormat::kLogfmt);
  millrace::chosen_target = &millrace::TargetNamed(millrace::FlagValue(arguments, "--target="));
  const std::string dir(millrace::FlagValue(arguments, "--seeds="));
  if (!dir.empty()) millrace::WriteSeeds(*millrace::chosen_target, dir);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  millrace::chosen_target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (millrace::chosen_target->prefers_equal_size && size > 0 && seed % 4 != 0) {
    const std::vector<uint8_t> before(data, data + size);
    for (int tries = 0; tries < 8; ++tries) {
      if (LLVMFuzzerMutate(data, size, size) == size) return size;
      std::ranges::copy(before, data);
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // extern "C"
