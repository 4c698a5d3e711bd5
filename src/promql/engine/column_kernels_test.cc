#include "promql/engine/column_kernels.h"

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "base/testing/vector_targets.h"
#include "promql/engine/arithmetic.h"

namespace millrace::promql {
namespace {

class ColumnKernels : public testing::Test {
 protected:
  // Calls check(size) for many sizes, on each instruction set that this CPU has.
  template <typename Check>
  void OnEveryTarget(Check check) {
    OnEveryVectorTarget([&] {
      for (size_t round = 0; round < 400 && !HasFailure(); ++round) check(1 + round % 50);
    });
  }

  // Numbers that increase from `start`, with an occasional outlier.
  std::vector<double> Column(size_t size, double start) {
    const std::array odd = {kAbsent, kNotANumber, kInfinity, -kInfinity, -0.0, 1e300, -1e17, 0.1};
    std::vector<double> column(size);
    for (double& value : column) {
      start += static_cast<double>(random_() % 4) / 7;
      value = random_() % 16 == 0 ? odd[random_() % odd.size()] : start;
    }
    return column;
  }

  // Which NaN results from two NaNs depends on the order of the operands.
  static std::vector<FloatBits> BitsOf(const std::vector<double>& values) {
    std::vector<FloatBits> bits(values.size());
    std::ranges::transform(values, bits.begin(),
                           [](double value) { return ToBits(std::isnan(value) ? NAN : value); });
    return bits;
  }

  std::mt19937_64 random_{1};
};

TEST_F(ColumnKernels, FillAndFindNaNs) {
  OnEveryTarget([&](size_t size) {
    std::vector<double> values = Column(size, 0);
    EXPECT_EQ(HasNan(values), std::ranges::any_of(values, [](double v) { return std::isnan(v); }));
    values.push_back(2);
    FillColumn(std::span(values).first(size), 1);
    EXPECT_EQ(std::ranges::count(values, 1), size);
    EXPECT_EQ(values.back(), 2);
  });
}

TEST_F(ColumnKernels, CountTheStepsAtWhichBothEdgesPassOneSample) {
  OnEveryTarget([&](size_t size) {
    // The window is (0, 35], and most samples lie at the end of each step of 10.
    std::vector<Timestamp> times(size + 4);
    for (size_t i = 0; i < times.size(); ++i)
      times[i] = 10 * (i + 1) + (i > 3 && random_() % 30 == 0 ? random_() % 15 : 5) - 5;
    const auto up_to = [&](size_t limit) -> size_t {
      return std::ranges::upper_bound(times, static_cast<Timestamp>(limit)) - times.begin();
    };
    std::ranges::sort(times);
    if (up_to(35) != 3) return;
    size_t slides = 0;
    while (slides < size && up_to(10 + 10 * slides) == slides + 1 &&
           up_to(45 + 10 * slides) == slides + 4) {
      ++slides;
    }
    EXPECT_EQ(CountSlides({times.data(), &times[3], 0, 35, 10}, size), slides);
  });
}

TEST_F(ColumnKernels, FindTheNextAbsentStepAndTheNextFall) {
  OnEveryTarget([&](size_t size) {
    const std::vector<double> values = Column(size, 0);
    size_t absent = size;
    size_t next_reset = size;
    for (size_t from = size; from-- > 0;) {
      if (!IsPresent(values[from])) absent = from;
      EXPECT_EQ(NextAbsent(values, from), absent);
      EXPECT_EQ(NextReset(values, from + 1), next_reset);
      if (from > 0 && values[from] < values[from - 1]) next_reset = from;
    }
  });
}

TEST_F(ColumnKernels, AddAsThePlainCompensatedSumDoes) {
  OnEveryTarget([&](size_t size) {
    std::vector<double> sums(size), errors(size), plain_sums(size), plain_errors(size);
    for (const double start : {0.3, 1e15, -7.1, -1e15}) {
      const std::vector<double> values = Column(size, start);
      AddColumnCompensated(values, sums.data(), errors.data());
      for (size_t i = 0; i < size; ++i) AddCompensated(values[i], plain_sums[i], plain_errors[i]);
    }
    EXPECT_EQ(BitsOf(sums), BitsOf(plain_sums));
    EXPECT_EQ(BitsOf(errors), BitsOf(plain_errors));
  });
}

TEST_F(ColumnKernels, GiveRatesUpToTheFirstWindowWithoutHeadroom) {
  OnEveryTarget([&](size_t size) {
    const std::vector<double> values = Column(size + 3, static_cast<double>(random_() % 20));
    const std::vector<double> factors = Column(size, 1);
    const std::vector<double> min_zero_distances = Column(size, 1);
    std::vector<double> plain;
    for (size_t i = 0; i < size && values[i] >= (values[i + 3] - values[i]) * min_zero_distances[i];
         ++i) {
      plain.push_back((values[i + 3] - values[i]) * factors[i]);
    }
    std::vector<double> rates(size);
    rates.resize(RatesClampedAtZero(
        {values.data(), &values[3], factors.data(), min_zero_distances.data()}, rates));
    EXPECT_EQ(BitsOf(rates), BitsOf(plain));
  });
}

TEST_F(ColumnKernels, MagnitudesLeaveOutWhatIsZeroOrNotFinite) {
  OnEveryTarget([&](size_t size) {
    const std::vector<double> column = Column(size, -3);
    Magnitudes expected;
    for (const double value : column) expected.Add(value);
    EXPECT_EQ(MagnitudesOf(column).min, expected.min);
    EXPECT_EQ(MagnitudesOf(column).max, expected.max);
  });
}

}  // namespace
}  // namespace millrace::promql
