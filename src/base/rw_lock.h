#pragma once

#include <pthread.h>

#include <absl/base/thread_annotations.h>

namespace millrace::inline base {

// A reader-writer lock whose writers cannot starve: a waiting writer blocks new readers. So a
// thread must not take it twice, even to read. Hold it with a ReaderLock or a WriterLock.
class ABSL_LOCKABLE RwLock {
 public:
  RwLock() = default;
  RwLock(const RwLock&) = delete;
  RwLock& operator=(const RwLock&) = delete;
  ~RwLock() { pthread_rwlock_destroy(&lock_); }

 private:
  friend class ReaderLock;
  friend class WriterLock;
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
};

class ABSL_SCOPED_LOCKABLE ReaderLock {
 public:
  explicit ReaderLock(RwLock& rw) ABSL_SHARED_LOCK_FUNCTION(rw) : lock_(rw.lock_) {
    pthread_rwlock_rdlock(&lock_);
  }
  ReaderLock(const ReaderLock&) = delete;
  ~ReaderLock() ABSL_UNLOCK_FUNCTION() { pthread_rwlock_unlock(&lock_); }

 private:
  pthread_rwlock_t& lock_;
};

class ABSL_SCOPED_LOCKABLE WriterLock {
 public:
  explicit WriterLock(RwLock& rw) ABSL_EXCLUSIVE_LOCK_FUNCTION(rw) : lock_(rw.lock_) {
    pthread_rwlock_wrlock(&lock_);
  }
  WriterLock(const WriterLock&) = delete;
  ~WriterLock() ABSL_UNLOCK_FUNCTION() { pthread_rwlock_unlock(&lock_); }

 private:
  pthread_rwlock_t& lock_;
};

}  // namespace millrace::inline base
