#pragma once

// What the commands read of a query's reply.

#include <string>
#include <vector>

#include "base/status.h"
#include "http/client/client.h"
#include "model/labels.h"
#include "model/time.h"

namespace millrace::cli {

struct AnswerPoint {
  Timestamp time = 0;
  std::string text;
  bool is_number = true;          // Else a string, or a histogram's count and sum.
  std::vector<double> histogram;  // Its count and sum, then each bucket's bounds and count.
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

struct QueryReply {
  int status = 0;
  std::string body;
};

// `target` is the route, a question mark, and the parameters.
absl::StatusOr<QueryReply> SendQuery(const http::HttpClient& client, std::string_view target);

// An error has the server's message, or else the status and the body's start.
absl::StatusOr<QueryAnswer> ParseQueryAnswer(int status, const std::string& body);

}  // namespace millrace::cli
