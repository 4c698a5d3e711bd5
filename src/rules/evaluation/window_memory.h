#pragma once

// Lets a rule over a long window read only what is new since its last step.
//
// The window of avg_over_time(up[30d]) hardly moves. Its middle is kept as the store folded it (see
// storage/folding.h), and its two ends as plain samples:
//
//   kept        | | | | | |  o   o   o   o   o  | | | | | |
//   next step       | | | |  o   o   o   o   o  | | | | | r r      r is read from the store
//                  lead           middle            tail
//
// The engine gets a valid fold of the same samples, and so gives the same answer. The window is
// read anew once its start reaches the middle, or a write changes anything before the tail.

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "db/read/read_mark.h"
#include "promql/parser/ast.h"
#include "storage/dedup/replicas.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::rules {

inline constexpr int64_t kShortestKeptWindowMs = 6 * kHourMs;

struct KeptWindow;

// What one rule keeps of its long windows. For one evaluation at a time.
class WindowMemory {
 public:
  // One evaluation, at one step.
  struct Evaluation {
    std::shared_ptr<const promql::Expr> expr;
    int64_t interval_ms;
    const db::ReadMark& mark;  // Of the state that it reads.
    MemoryBudget* budget;      // For what is kept. It must outlive this memory.
    // Those of the source, which fills them as it is read.
    const storage::JoinReport& join;
    const storage::DeltaReport& deltas;
  };

  WindowMemory();
  ~WindowMemory();

  // `source`, with its long windows served from memory where that is right. The arguments must
  // outlive the result and its sets.
  std::unique_ptr<storage::Queryable> Over(const storage::Queryable& source,
                                           const Evaluation& evaluation);

  // How many selections it has served without reading their window anew.
  uint64_t reuses() const { return reuses_; }

 private:
  class Source;

  std::shared_ptr<const promql::Expr> expr_;
  // By the address of the selector's matchers in `expr_`.
  std::map<const Matcher*, std::unique_ptr<KeptWindow>> windows_;
  uint64_t reuses_ = 0;
};

}  // namespace millrace::rules
