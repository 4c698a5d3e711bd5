#include "notifier/notifier.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "notifier/sender.h"
#include "notifier/targets.h"

namespace millrace::notifier {
namespace {

// Each costs a thread. A longer list is likely a file of scrape targets, named by mistake.
constexpr size_t kMaxAlertmanagers = 100;

template <typename Pairs>
std::string LabelsJson(const Pairs& pairs) {
  std::string members;
  for (const auto& [name, value] : pairs)
    members += Cat(members.empty() ? "" : ",", Quote(name), ":", Quote(value));
  return Cat("{", members, "}");
}

NotificationPtr Encode(const Alert& alert, const LabelMap& labels) {
  Notification encoded = {.identity = Cat(R"("labels":)", LabelsJson(labels), R"(,"startsAt":")",
                                          FormatTime(alert.starts_at_ms), "\""),
                          .ends_at_ms = alert.ends_at_ms};
  encoded.json = Cat("{", encoded.identity, R"(,"endsAt":")", FormatTime(alert.ends_at_ms),
                     R"(","annotations":)", LabelsJson(alert.annotations.view()));
  if (!alert.generator_url.empty())
    encoded.json += Cat(R"(,"generatorURL":)", Quote(alert.generator_url));
  encoded.json += '}';
  return std::make_shared<const Notification>(std::move(encoded));
}

// What one set of Alertmanagers gets.
std::vector<NotificationPtr> Prepare(const Settings& settings, const AlertmanagerSet& set,
                                     std::span<const Alert> alerts) {
  std::vector<NotificationPtr> prepared;
  for (const Alert& alert : alerts) {
    LabelMap labels;
    for (const Labels* source : {&alert.labels, &settings.external_labels}) {
      for (const LabelView& label : source->view()) {
        if (!label.value.empty()) labels.emplace(label.name, label.value);
      }
    }
    if (Relabel(settings.alert_rules, labels) && Relabel(set.alert_rules, labels))
      prepared.push_back(Encode(alert, labels));
  }
  return prepared;
}

}  // namespace

// Where alerts go now. A change replaces it whole.
struct Routing {
  std::shared_ptr<const Settings> settings = std::make_shared<const Settings>();
  std::map<std::string, std::shared_ptr<Sender>> senders;  // By name.
  std::vector<std::vector<Sender*>> senders_of_sets;
  AlertmanagerList list;
  absl::Status problem;
};

class Notifier::Impl {
 public:
  Impl(MetricRegistry* registry, size_t queue_bytes)
      : registry_(registry),
        queue_bytes_(queue_bytes),
        unrouted_(
            registry, "none", [] { return 0.0; }, [] { return 0.0; }),
        count_metric_(registry,
                      {"millrace_notifications_alertmanagers", "Alertmanagers that get alerts."},
                      [this] { return static_cast<double>(count_.load()); }),
        health_metric_(registry,
                       {"millrace_notifications_targets_valid",
                        "0 if a file of Alertmanagers, or an address in it, cannot be used."},
                       [this] { return is_valid_.load(); }) {}

  std::shared_ptr<const Routing> routing() const {
    const MutexLock lock(routing_mutex_);
    return routing_;
  }

  // Null keeps the settings.
  void Update(const std::shared_ptr<const Settings>& settings) {
    const MutexLock lock(update_mutex_);
    // Senders that are gone end with this, outside the lock that Send() takes.
    const std::shared_ptr<const Routing> old = routing();
    auto next = std::make_shared<Routing>();
    next->settings = settings != nullptr ? settings : old->settings;
    const std::vector<Targets> found = finder_.Find(*next->settings, next->problem);
    for (size_t i = 0; i < found.size(); ++i)
      AddSet(next->settings->sets[i], found[i], *old, *next);
    if (!next->problem.ok() && next->problem != old->problem)
      Log(LogLevel::kError, "cannot use some Alertmanager targets", {{"err", next->problem}});
    count_ = next->senders.size();
    is_valid_ = next->problem.ok();
    const MutexLock swap(routing_mutex_);
    routing_ = std::move(next);
  }

  void Send(std::span<const Alert> alerts) {
    const std::shared_ptr<const Routing> now = routing();
    for (size_t i = 0; i < now->senders_of_sets.size(); ++i) {
      const std::vector<NotificationPtr> prepared =
          Prepare(*now->settings, now->settings->sets[i], alerts);
      for (Sender* sender : now->senders_of_sets[i]) sender->Push(prepared);
      if (now->senders.empty()) CountUnrouted(prepared.size());
    }
  }

 private:
  void AddSet(const AlertmanagerSet& set, const Targets& targets, const Routing& old,
              Routing& next) {
    std::vector<Sender*>& senders = next.senders_of_sets.emplace_back();
    std::ranges::copy(targets.dropped, std::back_inserter(next.list.dropped));
    for (const std::string& url : targets.active) {
      if (next.senders.size() == kMaxAlertmanagers) {
        return next.problem.Update(absl::OutOfRangeError(
            Cat("only the first ", kMaxAlertmanagers, " Alertmanagers get alerts")));
      }
      // Two sets may name one URL, with other credentials or rules.
      const auto earlier = std::ranges::count(next.list.active, url);
      const std::string name = earlier == 0 ? url : Cat(url, " (", earlier + 1, ")");
      std::shared_ptr<Sender>& sender = next.senders[name];
      if (const auto kept = old.senders.find(name); kept != old.senders.end()) {
        sender = kept->second;
        sender->SetAccess(set.access);
      } else {
        sender = std::make_shared<Sender>(name, url, set.access, queue_bytes_, registry_);
      }
      senders.push_back(sender.get());
      next.list.active.push_back(url);
    }
  }

  void CountUnrouted(size_t alerts) {
    unrouted_.dropped.Add(alerts);
    if (alerts > 0 && unrouted_log_.Admit())
      Log(LogLevel::kWarn, "dropping alerts, since `alerting` has no target", {{"alerts", alerts}});
  }

  MetricRegistry* const registry_;
  const size_t queue_bytes_;
  Mutex update_mutex_;
  TargetFinder finder_ ABSL_GUARDED_BY(update_mutex_);
  mutable Mutex routing_mutex_;
  std::shared_ptr<const Routing> routing_ ABSL_GUARDED_BY(routing_mutex_) =
      std::make_shared<const Routing>();
  // Copies from the routing. A scrape may not hold that, or it could end a sender's metrics.
  std::atomic<size_t> count_ = 0;
  std::atomic<bool> is_valid_ = true;
  LogLimiter unrouted_log_;
  DeliveryMetrics unrouted_;
  const SampledMetric count_metric_;
  const SampledMetric health_metric_;
};

Notifier::Notifier(MetricRegistry* registry, size_t queue_bytes)
    : impl_(std::make_unique<Impl>(registry, queue_bytes)) {}

Notifier::~Notifier() = default;

void Notifier::Apply(Settings settings) {
  impl_->Update(std::make_shared<const Settings>(std::move(settings)));
}

void Notifier::RefreshTargets() { impl_->Update(nullptr); }

void Notifier::Send(std::span<const Alert> alerts) { impl_->Send(alerts); }

void Notifier::Drain(std::chrono::steady_clock::time_point deadline) {
  const std::shared_ptr<const Routing> routing = impl_->routing();
  for (const auto& [name, sender] : routing->senders) sender->BeginDrain();
  for (const auto& [name, sender] : routing->senders) sender->AwaitDrain(deadline);
}

AlertmanagerList Notifier::alertmanagers() const { return impl_->routing()->list; }

}  // namespace millrace::notifier
