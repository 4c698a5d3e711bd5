#pragma once

// What the query command reads of a reply.

#include <string>
#include <vector>

#include "base/status.h"
#include "model/labels.h"
#include "model/time.h"

namespace millrace::cli {

struct AnswerPoint {
  Timestamp time = 0;
  std::string text;
  bool is_number = true;  // Else a string, or a histogram's count and sum.
};

struct AnsweredSeries {
  Labels labels;
  std::vector<AnswerPoint> points;  // In time order.
};

struct QueryAnswer {
  std::vector<AnsweredSeries> series;  // A scalar or a string is one series without labels.
  bool is_matrix = false;
  std::vector<std::string> notes;  // Warnings and infos.
};

// An error has the server's message, or else the status and the body's start.
absl::StatusOr<QueryAnswer> ParseQueryAnswer(int status, const std::string& body);

}  // namespace millrace::cli
