#pragma once

#include <string>

#include "head/histogram_stream.h"
#include "head/token_reader.h"
#include "model/histogram.h"

namespace millrace::head {

// Decodes the runs of a series; see head/histogram_stream.h. A copy goes on from the same place.
class HistogramReader {
 public:
  explicit HistogramReader(const char* arena) : arena_(arena) {}

  // Call it for each of a series' histograms, in order. The result is valid until the next call.
  const Histogram& Read(const StreamPiece::HistogramAt& sample);

 private:
  void LoadByte();
  uint64_t Take(unsigned count);
  uint64_t TakeZeros();
  uint64_t TakeSmall(unsigned order);
  uint64_t TakeSized(unsigned& width, unsigned order);
  void ReadEvents();
  void ReadDense();
  void ReadWhole();

  const char* arena_;
  const char* at_ = nullptr;
  const char* link_ = nullptr;
  uint64_t word_ = 0;  // Its low `bits_` bits are the next. The others are zero.
  unsigned bits_ = 0;

  unsigned sum_width_ = 0;
  Histogram histogram_;
  std::string packed_;
};

}  // namespace millrace::head
