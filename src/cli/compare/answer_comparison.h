#pragma once

#include <array>
#include <string>

#include "cli/query/query_answer.h"

namespace millrace::cli {

// Says how two answers to one query differ. Empty if they have the same series and times, and each
// pair of numbers is within `tolerance` of the greater. VictoriaMetrics leaves NaN out of its
// answers, so with `ignores_nan` those points do not count.
std::string CompareAnswers(std::array<QueryAnswer, 2> answers, double tolerance, bool ignores_nan);

}  // namespace millrace::cli
