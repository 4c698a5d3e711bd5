#pragma once

// Compares what two stores hold of one series.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "storage/read.h"

namespace millrace::cli {

inline constexpr std::array<const char*, 2> kStoreNames = {"first", "second"};

// The samples of one series in one store, added in any order. Of two at one time, the later counts.
class HeldSamples {
 public:
  struct Sample {
    Timestamp time;
    FloatBits value;  // Or the number of a histogram. A histogram's stale marker is a float's here.
    bool is_histogram;
  };

  void Add(const storage::SampleBatchView& batch);
  void Clear();
  // By time, each time once.
  const std::vector<Sample>& Sorted();
  const Histogram& histogram(const Sample& sample) const { return histograms_[sample.value]; }

 private:
  std::vector<Sample> samples_;
  std::vector<Histogram> histograms_;
};

// Some samples that differ in one way.
struct Mismatch {
  uint64_t samples = 0;
  TimeRange times = TimeRange::Empty();

  void Add(const Mismatch& other) {
    samples += other.samples;
    times.Extend(other.times);
  }
};

struct SampleVerdicts {
  uint64_t agreed = 0;
  uint64_t rounded = 0;         // Of `agreed`: those that differ as VictoriaMetrics rounds.
  double largest_rounding = 0;  // As a part of the value.
  uint64_t dropped_nans = 0;    // Which VictoriaMetrics does not store. Not in `agreed`.
  std::array<Mismatch, 2> only_in;
  Mismatch unequal;

  void Add(const SampleVerdicts& other);
  Mismatch mismatches() const;
};

struct SeriesComparison {
  SampleVerdicts verdicts;
  std::array<std::string, 2> first_unequal;  // The two values.

  // A phrase for each kind of mismatch, with its times.
  std::vector<std::string> Describe() const;
};

// Floats must have the same bits, unless a store is VictoriaMetrics. Histograms may differ in their
// empty buckets and their reset hints, which Prometheus's chunks change.
SeriesComparison CompareSeries(std::array<HeldSamples, 2>& held,
                               std::array<bool, 2> is_victoria_metrics);

}  // namespace millrace::cli
