#include <iostream>

#include <yaml-cpp/yaml.h>

#include "cli/backup/backup_commands.h"
#include "cli/backup/backup_session.h"
#include "cli/data_dir_commands.h"
#include "cli/transfer/server_reply.h"
#include "db/catalog/identity.h"
#include "io/files.h"

namespace millrace::cli {
namespace {

struct BackupSnapshot {
  std::string name;
  std::string store_id;
};

// Returns the body of a successful reply.
absl::StatusOr<std::string> PostBackupStep(const http::HttpClient& server, std::string_view step) {
  MR_ASSIGN(const auto reply,
            server.Send({.method = "POST", .target = Cat("/api/v1/admin/tsdb/backup", step)}));
  MR_ASSIGN(std::string body, reply->ReadBody());
  if (reply->status / 100 == 2) return body;
  return absl::UnknownError(ParseServerReply(reply->status, body).error);
}

absl::StatusOr<BackupSnapshot> BeginBackup(const http::HttpClient& server) {
  MR_ASSIGN(const std::string body, PostBackupStep(server, ""));
  try {
    const YAML::Node data = YAML::Load(body)["data"];
    return BackupSnapshot{data["name"].as<std::string>(), data["storeId"].as<std::string>()};
  } catch (const YAML::Exception&) {
    return absl::UnknownError(DescribeOtherReply(200, body));
  }
}

absl::Status EndBackup(const http::HttpClient& server, const BackupSnapshot& snapshot,
                       bool succeeded) {
  std::string step = "/end";
  http::AddParameter(step, "name", snapshot.name);
  http::AddParameter(step, "succeeded", succeeded ? "true" : "false");
  return Annotate(PostBackupStep(server, step).status(), "cannot tell the server of the end");
}

// The server holds the lock of the data directory itself.
absl::StatusOr<std::unique_ptr<io::FileLock>> LockOutOtherBackups(const std::string& dir) {
  auto lock = io::PosixFileSystem().Lock(io::JoinPath(dir, db::kBlocksDir));
  if (absl::IsFailedPrecondition(lock.status()))
    return absl::FailedPreconditionError(Cat("another backup of ", dir, " is running"));
  MR_TRY(Annotate(lock.status(), "--storage.tsdb.path must name the server's data directory"));
  return lock;
}

absl::StatusOr<backup::BackupReport> BackUpSnapshot(const BackupCommand& command,
                                                    const objstore::BucketConfig& place,
                                                    const BackupSnapshot& snapshot) {
  const std::string dir = io::JoinPath(io::JoinPath(command.dir, db::kSnapshotsDir), snapshot.name);
  const absl::StatusOr<db::StoreIdentity> identity = db::LoadIdentity(io::PosixFileSystem(), dir);
  if (identity.ok() ? identity->id != snapshot.store_id : absl::IsNotFound(identity.status())) {
    return absl::FailedPreconditionError(Cat(
        command.dir, " (--storage.tsdb.path) is not the data directory of ", command.client.url));
  }
  MR_ASSIGN(const auto bucket, objstore::OpenBucket(place));
  const BackupSession session(*bucket);
  MR_ASSIGN(const auto origin, OpenBucketIfNamed(command.from_config_file));
  backup::Site site = session.site();
  site.origin = origin.get();
  return backup::BackUp(site, dir, command.options, SystemClock().NowMs());
}

void PrintBackupReport(const backup::BackupReport& report) {
  for (const std::string& warning : report.warnings) std::cerr << "Warning: " << warning << '\n';
  std::cout << "Made generation " << report.name.number << ": " << report.blocks << " blocks, "
            << FormatSize(report.bytes) << ". Sent " << report.blocks_sent << " blocks, "
            << FormatSize(report.bytes_sent) << ".\n";
  if (!report.pruned.ok()) return;
  std::cout << "Generations: " << report.pruned->generations_kept << " kept, "
            << report.pruned->generations_removed << " removed. Freed "
            << FormatSize(report.pruned->bytes_removed) << ".\n";
}

absl::Status BackUpServer(const BackupCommand& command, const objstore::BucketConfig& place,
                          const http::HttpClient& server) {
  MR_ASSIGN(const auto lock, LockOutOtherBackups(command.dir));
  MR_ASSIGN(const BackupSnapshot snapshot, BeginBackup(server));
  const absl::StatusOr<backup::BackupReport> report = BackUpSnapshot(command, place, snapshot);
  absl::Status status = report.status();
  if (report.ok()) {
    PrintBackupReport(*report);
    status =
        Annotate(report->pruned.status(), "the backup is complete, but what has expired stays");
  }
  status.Update(EndBackup(server, snapshot, report.ok()));
  return status;
}

}  // namespace

ExitCode RunBackup(const BackupCommand& command) {
  const absl::StatusOr<objstore::BucketConfig> place = ResolvePlace(command.place, command.dir);
  if (!place.ok()) return FailCommand("backup", kExitUsage, place.status());
  const absl::StatusOr<http::HttpClient> server = http::HttpClient::Create(command.client);
  if (!server.ok()) return FailCommand("backup", kExitUsage, server.status());
  const absl::Status status = BackUpServer(command, *place, *server);
  return status.ok() ? kExitOk : FailBackupCommand("backup", status);
}

}  // namespace millrace::cli
