#include "api/ingest/import_groups.h"

#include "base/text.h"

namespace millrace::api {

ImportGroups::ImportGroups(std::string spool_dir, MemoryBudget* memory)
    : spool_dir_(std::move(spool_dir)), memory_(memory), sweeper_("import groups", [this] {
        ForgetIdle(std::chrono::steady_clock::now());
        return absl::OkStatus();
      }) {}

absl::StatusOr<std::shared_ptr<ImportGroups::Entry>> ImportGroups::Join(std::string_view tenant,
                                                                        std::string_view name) {
  const std::pair<std::string, std::string> key(tenant, name);
  const MutexLock lock(mutex_);
  if (!open_.contains(key)) {
    size_t count = 0;
    for (auto at = open_.lower_bound({key.first, ""});
         at != open_.end() && at->first.first == tenant; ++at) {
      ++count;
    }
    if (count >= kMaxPerTenant)
      return absl::UnavailableError(Cat(count, " groups of imports have not ended yet"));
    open_[key].entry = std::make_shared<Entry>(spool_dir_, memory_);
  }
  Open& open = open_[key];
  open.last_used = std::chrono::steady_clock::now();
  return open.entry;
}

std::shared_ptr<ImportGroups::Entry> ImportGroups::Take(std::string_view tenant,
                                                        std::string_view name) {
  const MutexLock lock(mutex_);
  const auto node = open_.extract(std::pair<std::string, std::string>(tenant, name));
  return node ? node.mapped().entry : std::make_shared<Entry>(spool_dir_, memory_);
}

void ImportGroups::ForgetIdle(std::chrono::steady_clock::time_point now) {
  const MutexLock lock(mutex_);
  for (auto& [key, open] : open_) {
    if (open.entry.use_count() > 1) open.last_used = now;
  }
  std::erase_if(open_, [now](const auto& one) { return now - one.second.last_used > kMaxIdle; });
}

}  // namespace millrace::api
