#include "tenancy/tenant_appender.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "http/auth/credentials.h"
#include "model/label_overrider.h"
#include "model/serialization.h"
#include "model/tenant_label.h"
#include "storage/write_stats.h"
#include "tenancy/stored_family.h"

namespace millrace::tenancy {
namespace {

bool ChangesLabels(const WriteOrigin& origin) {
  return !origin.tenant.empty() || !origin.extra_labels.view().empty();
}

// The same bytes are another series under another origin, so each key is XORed with a salt. That
// costs far less than hashing each key again. Two origins' keys collide only if two fingerprints
// differ by exactly the difference of the salts. SHA-256 makes that difference independent of the
// fingerprints' own structure, so the chance stays that of any collision.
Fingerprint SaltOf(const WriteOrigin& origin) {
  ByteBuffer text;
  PutString(text, origin.tenant);
  PackLabels(origin.extra_labels.view(), text);
  const Fingerprint secret = FingerprintOf(text.view(), storage::kSymbolKey);
  return Load<Fingerprint>(
      http::Sha256({reinterpret_cast<const char*>(&secret), sizeof(secret)}).data());
}

void AddOriginLabels(const WriteOrigin& origin, LabelOverrider& overrider,
                     std::vector<LabelView>& out) {
  for (const LabelView& extra : origin.extra_labels.view()) overrider.Set(extra, out);
  if (!origin.tenant.empty()) overrider.Set({kTenantLabel, origin.tenant}, out);
}

class OriginLabels final : public storage::LabelSource {
 public:
  OriginLabels(const storage::LabelSource* sent, const WriteOrigin& origin)
      : sent_(sent), origin_(origin) {}

  absl::Status ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const override {
    MR_TRY(sent_->ReadLabels(series_number, out));
    AddOriginLabels(origin_, overrider_, out);
    return absl::OkStatus();
  }

 private:
  const storage::LabelSource* const sent_;
  const WriteOrigin& origin_;
  mutable LabelOverrider overrider_;
};

void CountWrite(const storage::WriteResult& result, Account::Usage& usage) {
  usage.samples += result.floats + result.histograms - result.dropped;
  usage.refused_samples += result.rejections.total();
  if (storage::IsTenantWait(result.status)) ++usage.limited_writes;
}

}  // namespace

TenantAppender::TenantAppender(storage::Appender& store, WriteOrigin origin)
    : store_(store), origin_(std::move(origin)) {
  if (ChangesLabels(origin_)) salt_ = SaltOf(origin_);
}

Labels TenantAppender::StoredLabels(LabelsView sent) const {
  std::vector<LabelView> labels(sent.begin(), sent.end());
  LabelOverrider overrider;
  AddOriginLabels(origin_, overrider, labels);
  std::ranges::sort(labels);
  return Labels(labels);
}

void TenantAppender::Write(storage::WriteBatch& batch, Done done) {
  if (!ChangesLabels(origin_)) return store_.Write(batch, std::move(done));
  Account* const account = origin_.account;
  if (account == nullptr) return WriteLabelled(batch, std::move(done));
  // Imported history is slowed by the database, and must not use up the rate of live writes.
  const uint64_t charged = origin_.is_rate_limited && !batch.is_backfill ? batch.rows.size() : 0;
  if (charged > 0) {
    if (absl::Status admitted = account->AdmitSamples(charged); !admitted.ok()) {
      ++account->usage.limited_writes;
      return done({.status = std::move(admitted)});
    }
  }
  WriteLabelled(batch,
                [account, charged, done = std::move(done)](storage::WriteResult result) mutable {
                  if (!result.status.ok()) account->GiveBackSamples(charged);
                  CountWrite(result, account->usage);
                  done(std::move(result));
                });
}

void TenantAppender::WriteLabelled(storage::WriteBatch& batch, Done done) {
  const Fingerprint salt = salt_;
  for (Fingerprint& key : batch.keys) key = {key.low ^ salt.low, key.high ^ salt.high};
  std::vector<std::string> families;
  if (!origin_.tenant.empty()) {
    families.reserve(batch.metadata.size());
    for (MetadataView& entry : batch.metadata)
      entry.family = families.emplace_back(StoredFamily{origin_.tenant, entry.family}.Format());
  }
  const OriginLabels labels(batch.labels, origin_);
  const storage::LabelSource* const sent = std::exchange(batch.labels, &labels);
  store_.Write(batch, std::move(done));
  batch.labels = sent;
}

}  // namespace millrace::tenancy
