#include "io/testing/sim_file_system.h"

#include <mutex>
#include <random>

#include "base/text.h"
#include "io/testing/sim_tree.h"

namespace millrace::io {
namespace {

absl::Status SimulatedIoError(std::string_view path) {
  return absl::InternalError(Cat(path, ": Input/output error (simulated)"));
}

absl::Status PathExists(std::string_view path) {
  return absl::AlreadyExistsError(Cat(path, ": File exists"));
}

absl::Status NoSpace(std::string_view path) {
  return absl::ResourceExhaustedError(Cat(path, ": No space left on device"));
}

}  // namespace

struct SimFileSystem::Machine {
  enum class Fate { kWorks, kFails, kLosesPower, kDead };

  explicit Machine(uint64_t seed) : random(seed) {}

  Fate NextCall() {
    ++counters.calls;
    if (power_is_cut) return Fate::kDead;
    if (counters.calls == cut_at_call) {
      power_is_cut = true;
      return Fate::kLosesPower;
    }
    if (counters.calls != fail_at_call) return Fate::kWorks;
    ++counters.injected_errors;
    return Fate::kFails;
  }

  // For a call that does nothing when it fails.
  absl::Status Admit(std::string_view path) {
    return NextCall() == Fate::kWorks ? absl::OkStatus() : SimulatedIoError(path);
  }

  absl::StatusOr<SimName> ResolveUnused(std::string_view path) const {
    MR_ASSIGN(SimName name, tree.Resolve(path));
    if (name.node != nullptr) return PathExists(path);
    return name;
  }

  absl::StatusOr<SimName> ResolveUsed(std::string_view path) const {
    MR_ASSIGN(SimName name, tree.Resolve(path));
    if (name.node != nullptr && name.dir != nullptr) return name;
    return absl::NotFoundError(Cat(path, ": No such file or directory"));
  }

  bool IgnoresSyncOf(std::string_view path) const {
    return !ignored_syncs.empty() && path.find(ignored_syncs) != std::string_view::npos;
  }

  uint64_t free_bytes() const { return capacity - std::min(capacity, tree.used_bytes()); }

  void StartProcess() {
    ++process;
    power_is_cut = false;
    cut_at_call = 0;
    fail_at_call = 0;
  }

  std::mutex mutex;
  std::mt19937_64 random;
  SimTree tree;
  SimCounters counters;
  uint64_t process = 0;
  uint64_t cut_at_call = 0;
  uint64_t fail_at_call = 0;
  bool power_is_cut = false;
  uint64_t capacity = uint64_t{1} << 40;
  std::string ignored_syncs;
};

class SimFileSystem::OpenFile final : public ReadableFile, public WritableFile {
 public:
  // The caller holds the machine's mutex.
  OpenFile(std::shared_ptr<Machine> machine, std::shared_ptr<SimNode> node, std::string_view path)
      : machine_(std::move(machine)),
        node_(std::move(node)),
        path_(path),
        process_(machine_->process),
        opened_size_(size_now()) {
    ++node_->handles;
    ++machine_->counters.files_opened;
  }

  ~OpenFile() override {
    const std::lock_guard lock(machine_->mutex);
    if (process_ != machine_->process) return;
    --node_->handles;
    machine_->tree.FreeIfUnused(*node_);
  }

  uint64_t size() const override { return opened_size_; }

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    const std::lock_guard lock(machine_->mutex);
    if (NextCall() != Fate::kWorks) return SimulatedIoError(path_);
    if (out.empty()) return absl::OkStatus();
    if (offset > size_now() || out.size() > size_now() - offset) {
      return absl::DataLossError(Cat(path_, " ends before byte ", std::max(offset, size_now())));
    }
    machine_->counters.bytes_read += node_->contents.cached().copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

  absl::Status Write(uint64_t offset, std::string_view data) override {
    const std::lock_guard lock(machine_->mutex);
    const Fate fate = NextCall();
    if (fate == Fate::kDead) return SimulatedIoError(path_);
    if (fate != Fate::kWorks && machine_->random() % 4 != 0) {
      data = data.substr(0, machine_->random() % (data.size() + 1));
    }
    const uint64_t size_before = size_now();
    const uint64_t limit = size_before + machine_->free_bytes();
    const std::string_view fitting = data.substr(0, limit - std::min(limit, offset));
    node_->contents.Write(offset, fitting);
    machine_->tree.Charge(size_now() - size_before);
    machine_->counters.bytes_written += fitting.size();
    if (fate != Fate::kWorks) return SimulatedIoError(path_);
    return fitting.size() == data.size() ? absl::OkStatus() : NoSpace(path_);
  }

  // The disk has a cache too, and a file system may fall back to the page cache.
  absl::Status WriteDirect(uint64_t offset, std::string_view data) override {
    const auto address = reinterpret_cast<uintptr_t>(data.data());
    MR_CHECK((offset | data.size() | address) % kDirectAlignment == 0);
    return Write(offset, data);
  }

  absl::Status Allocate(uint64_t size) override {
    const std::lock_guard lock(machine_->mutex);
    if (NextCall() != Fate::kWorks) return SimulatedIoError(path_);
    if (size <= size_now()) return absl::OkStatus();
    if (size - size_now() > machine_->free_bytes()) return NoSpace(path_);
    machine_->tree.Charge(size - size_now());
    node_->contents.Grow(size);
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    const std::lock_guard lock(machine_->mutex);
    const Fate fate = NextCall();
    if (fate == Fate::kFails) node_->contents.FailSync(machine_->random);
    if (fate != Fate::kWorks) return SimulatedIoError(path_);
    ++machine_->counters.syncs;
    if (!machine_->IgnoresSyncOf(path_)) node_->contents.Sync();
    return absl::OkStatus();
  }

 private:
  using Fate = Machine::Fate;

  uint64_t size_now() const { return node_->contents.cached().size(); }
  Fate NextCall() const {
    return process_ == machine_->process ? machine_->NextCall() : Fate::kDead;
  }

  const std::shared_ptr<Machine> machine_;
  const std::shared_ptr<SimNode> node_;
  const std::string path_;
  const uint64_t process_;
  const uint64_t opened_size_;
};

class SimFileSystem::DirLock final : public FileLock {
 public:
  // The caller holds the machine's mutex.
  DirLock(std::shared_ptr<Machine> machine, std::shared_ptr<SimNode> dir)
      : machine_(std::move(machine)), dir_(std::move(dir)), process_(machine_->process) {
    dir_->is_locked = true;
  }

  ~DirLock() override {
    const std::lock_guard lock(machine_->mutex);
    if (process_ == machine_->process) dir_->is_locked = false;
  }

 private:
  const std::shared_ptr<Machine> machine_;
  const std::shared_ptr<SimNode> dir_;
  const uint64_t process_;
};

SimFileSystem::SimFileSystem(uint64_t seed) : machine_(std::make_shared<Machine>(seed)) {}
SimFileSystem::~SimFileSystem() = default;

void SimFileSystem::CutPowerAtCall(uint64_t call) {
  const std::lock_guard lock(machine_->mutex);
  machine_->cut_at_call = machine_->counters.calls + call;
}

bool SimFileSystem::power_is_cut() const {
  const std::lock_guard lock(machine_->mutex);
  return machine_->power_is_cut;
}

void SimFileSystem::FailCall(uint64_t call) {
  const std::lock_guard lock(machine_->mutex);
  machine_->fail_at_call = machine_->counters.calls + call;
}

void SimFileSystem::PowerLoss() {
  const std::lock_guard lock(machine_->mutex);
  machine_->tree.LosePower(machine_->random);
  machine_->StartProcess();
}

void SimFileSystem::KillProcess() {
  const std::lock_guard lock(machine_->mutex);
  machine_->tree.EndProcess();
  machine_->StartProcess();
}

void SimFileSystem::SetCapacity(uint64_t bytes) {
  const std::lock_guard lock(machine_->mutex);
  machine_->capacity = bytes;
}

uint64_t SimFileSystem::used_bytes() const {
  const std::lock_guard lock(machine_->mutex);
  return machine_->tree.used_bytes();
}

void SimFileSystem::IgnoreSyncs(std::string_view text) {
  const std::lock_guard lock(machine_->mutex);
  machine_->ignored_syncs = text;
}

absl::Status SimFileSystem::FlipByte(std::string_view path, uint64_t offset, uint8_t mask) {
  const std::lock_guard lock(machine_->mutex);
  MR_ASSIGN(const auto file, machine_->tree.FindFile(path));
  if (offset >= file->contents.cached().size()) {
    return absl::InvalidArgumentError(Cat(path, " has no byte ", offset));
  }
  file->contents.Flip(offset, mask);
  return absl::OkStatus();
}

absl::Status SimFileSystem::CopyTree(std::string_view from, std::string_view to) {
  const std::lock_guard lock(machine_->mutex);
  MR_ASSIGN(const SimName source, machine_->ResolveUsed(from));
  MR_ASSIGN(const SimName target, machine_->ResolveUnused(to));
  machine_->tree.Copy(*source.node, target);
  return absl::OkStatus();
}

SimCounters SimFileSystem::counters() const {
  const std::lock_guard lock(machine_->mutex);
  return machine_->counters;
}

absl::StatusOr<std::unique_ptr<WritableFile>> SimFileSystem::Create(std::string_view path) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(path));
  MR_ASSIGN(SimName name, machine_->ResolveUnused(path));
  name.node = std::make_shared<SimNode>();
  machine_->tree.Change({name});
  return std::make_unique<OpenFile>(machine_, name.node, path);
}

absl::StatusOr<std::unique_ptr<WritableFile>> SimFileSystem::OpenForWriting(std::string_view path) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(path));
  MR_ASSIGN(const auto file, machine_->tree.FindFile(path));
  return std::make_unique<OpenFile>(machine_, file, path);
}

absl::StatusOr<std::unique_ptr<ReadableFile>> SimFileSystem::OpenForReading(std::string_view path) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(path));
  MR_ASSIGN(const auto file, machine_->tree.FindFile(path));
  return std::make_unique<OpenFile>(machine_, file, path);
}

absl::Status SimFileSystem::Rename(std::string_view from, std::string_view to) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(from));
  MR_ASSIGN(SimName source, machine_->ResolveUsed(from));
  MR_ASSIGN(SimName target, machine_->tree.Resolve(to));
  if (target.node == source.node) return absl::OkStatus();
  if (target.node != nullptr &&
      (target.node->is_dir != source.node->is_dir || !target.node->entries.empty())) {
    return absl::InternalError(Cat(to, " cannot be replaced by ", from));
  }
  target.node = std::exchange(source.node, nullptr);
  machine_->tree.Change({source, target});
  return absl::OkStatus();
}

absl::Status SimFileSystem::Link(std::string_view existing, std::string_view added) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(added));
  MR_ASSIGN(SimName name, machine_->ResolveUnused(added));
  MR_ASSIGN(name.node, machine_->tree.FindFile(existing));
  machine_->tree.Change({name});
  return absl::OkStatus();
}

absl::Status SimFileSystem::Remove(std::string_view path) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(path));
  MR_ASSIGN(SimName name, machine_->ResolveUsed(path));
  if (!name.node->entries.empty()) return absl::InternalError(Cat(path, ": Directory not empty"));
  name.node = nullptr;
  machine_->tree.Change({name});
  return absl::OkStatus();
}

absl::Status SimFileSystem::MakeDir(std::string_view dir) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(dir));
  MR_ASSIGN(SimName name, machine_->tree.Resolve(dir));
  if (name.node != nullptr) return name.node->is_dir ? absl::OkStatus() : PathExists(dir);
  name.node = std::make_shared<SimNode>(SimNode{.is_dir = true});
  machine_->tree.Change({name});
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DirEntry>> SimFileSystem::List(std::string_view dir) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(dir));
  MR_ASSIGN(const auto found, machine_->tree.FindDir(dir));
  std::vector<DirEntry> entries;
  for (const auto& [name, node] : found->entries) {
    entries.push_back({name, node->is_dir, node->contents.cached().size()});
  }
  return entries;
}

absl::Status SimFileSystem::SyncDir(std::string_view dir) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(dir));
  MR_ASSIGN(const auto found, machine_->tree.FindDir(dir));
  ++machine_->counters.syncs;
  if (!machine_->IgnoresSyncOf(dir)) machine_->tree.SyncDir(*found);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<FileLock>> SimFileSystem::Lock(std::string_view dir) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(dir));
  MR_ASSIGN(const auto found, machine_->tree.FindDir(dir));
  if (found->is_locked) {
    return absl::FailedPreconditionError(Cat(dir, " is locked by another process"));
  }
  return std::make_unique<DirLock>(machine_, found);
}

absl::StatusOr<DiskSpace> SimFileSystem::Space(std::string_view dir) {
  const std::lock_guard lock(machine_->mutex);
  MR_TRY(machine_->Admit(dir));
  MR_TRY(machine_->tree.FindDir(dir).status());
  return DiskSpace{.total_bytes = machine_->capacity, .free_bytes = machine_->free_bytes()};
}

}  // namespace millrace::io
