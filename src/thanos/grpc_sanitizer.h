#pragma once

// Tells ThreadSanitizer what it cannot see: Debian's gRPC is not instrumented, so its locks are
// invisible. In other builds all of this is empty. See also tests/tsan_suppressions.txt.

#include <absl/base/config.h>
#include <absl/base/dynamic_annotations.h>

#ifdef ABSL_HAVE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace millrace::thanos {

// While one lives, this thread's memory accesses are not checked. Keep it to one call into gRPC.
struct InsideGrpc {
  InsideGrpc() { ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_BEGIN(); }
  ~InsideGrpc() { ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_END(); }
  InsideGrpc(const InsideGrpc&) = delete;
};

// What a thread did before it gave a tag to gRPC happens before a completion queue returns the tag.
#ifdef ABSL_HAVE_THREAD_SANITIZER
inline void GiveTagToGrpc(void* tag) { __tsan_release(tag); }
inline void TakeTagFromGrpc(void* tag) { __tsan_acquire(tag); }
#else
inline void GiveTagToGrpc(void*) {}
inline void TakeTagFromGrpc(void*) {}
#endif

}  // namespace millrace::thanos
