#pragma once

#include <chrono>
#include <deque>
#include <vector>

#include "base/log_limiter.h"
#include "rules/evaluation/overlay.h"
#include "rules/schedule.h"
#include "rules/services.h"

namespace millrace::rules {

// One evaluation of a group, in two halves so that no thread waits for its write.
class GroupRun {
 public:
  GroupRun(const Services& services, Turn turn)
      : services_(services), turn_(std::move(turn)), group_(*turn_.group) {}

  const Turn& turn() const { return turn_; }
  std::chrono::steady_clock::duration duration() const { return duration_; }

  // Evaluates the rules in order on one state of the store, makes their state durable, and sends
  // their alerts. Leaves in `batch` what is to be written.
  void Evaluate(storage::BatchBuilder& batch);
  // Publishes the outcome.
  void Finish(const storage::WriteResult& written, LogLimiter& failure_log);

 private:
  struct Outcome {
    LastEvaluation evaluation;
    std::vector<const Outputs*> values;
    size_t series_end = 0;  // In the batch.
    bool is_held = false;   // The step is not above the rule's floor.
    bool has_written = false;
    bool is_provisional = false;
  };

  void EndRemovedRules(Overlay& overlay, const storage::ReadContext& context);
  absl::Status EvaluateRule(const Rule& rule, Overlay& overlay, const storage::ReadContext& context,
                            Outcome& outcome);
  absl::Status UpdateAlerts(const Rule& rule, std::vector<Alert> found, Overlay& overlay,
                            Outcome& outcome);
  void Publish(const std::string& key, Outputs values, Overlay& overlay, Outcome& outcome);
  void FillBatch(storage::BatchBuilder& batch);
  void NoteForMending(const Rule& rule, const Outcome& outcome);

  const Services& services_;
  const Turn turn_;
  const Group& group_;
  std::optional<db::ReadMark> mark_;
  Timestamp began_at_ = 0;
  std::chrono::steady_clock::duration duration_ = {};
  std::vector<Outcome> outcomes_;
  std::deque<Outputs> values_;
  std::deque<Outputs> markers_;
  std::vector<notifier::Alert> news_;
  bool must_sync_ = false;
};

}  // namespace millrace::rules
