#include "server/repository/loader.h"

#include <malloc.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/base/guarded.h"
#include "server/log.h"
#include "server/repository/load_version.h"

namespace predictd::server {
namespace {

using Clock = std::chrono::steady_clock;

// Files must stay as they are for this long, or for one poll if that is shorter, before they count.
constexpr Duration kSettling = std::chrono::seconds(1);
constexpr Duration kDrainCheckInterval = std::chrono::milliseconds(50);
constexpr size_t kMaxWaitingCommands = 1024;

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

absl::Status NoSuchModel(const std::string& name) {
  return absl::NotFoundError(Text("there is no model ", Quoted(name), " in the repository"));
}

bool AsksFor(const LoaderOptions& options, const std::string& name) {
  return std::ranges::any_of(options.first_models, [&](const std::string& asked) {
    return asked == "*" || Printable(asked) == name;
  });
}

}  // namespace

Loader::Loader(Repository& repository, Scheduler& scheduler, Metrics& metrics,
               LoaderOptions options, ServingOptions serving)
    : repository_(repository),
      scheduler_(scheduler),
      metrics_(metrics),
      options_(std::move(options)),
      mode_(options_.mode.value_or(ControlMode::kPoll)),
      serving_(std::move(serving)),
      scanner_(options_.path) {}

absl::Status Loader::Start(Health& health) {
  PD_ASSIGN_OR_RETURN(Scan scan, scanner_.Run());
  PD_RETURN_IF_ERROR(CheckFirstScan(scan));
  last_scan_ = Clock::now();
  std::vector<ModelEntry> entries;
  for (const auto& [name, source] : scan) {
    if (mode_ == ControlMode::kExplicit) listed_[name] = source.versions.rbegin()->first;
    if (mode_ != ControlMode::kExplicit || AsksFor(options_, name)) {
      rollouts_.try_emplace(name, name).first->second.Observe(&source, last_scan_, Duration(0));
    }
    std::ranges::move(EntriesOf(name), std::back_inserter(entries));
  }
  repository_.Publish(std::move(entries));
  thread_ = std::thread(&Loader::Work, this, std::ref(health));
  return absl::OkStatus();
}

absl::Status Loader::CheckFirstScan(const Scan& scan) const {
  for (const std::string& name : options_.first_models) {
    if (name == "*" || scan.contains(Printable(name))) continue;
    return WithContext(NoSuchModel(name), "--load-model");
  }
  if (options_.mode.value_or(ControlMode::kNone) != ControlMode::kNone) return absl::OkStatus();
  if (scan.empty()) {
    return absl::NotFoundError(
        Text("no models in ", Printable(options_.path),
             ": expected an MXNet checkpoint (NAME-symbol.json and NAME-0000.params), NAME.onnx, "
             "NAME.pb (TensorFlow) or model.json (TF.js) there, in its "
             "folders, or in NAME/VERSION/ as in a Triton repository; to wait for some, pass "
             "--model-control-mode poll"));
  }
  const auto& versions = scan.begin()->second.versions;
  if (scan.size() > 1 || versions.size() > 1) return absl::OkStatus();
  return versions.begin()->second.located.files.status();
}

void Loader::RequestStop() {
  std::deque<Command> abandoned;
  {
    const MutexLock lock(mutex_);
    is_stopping_ = true;
    abandoned.swap(commands_);
    wake_.notify_one();
  }
  for (const Command& command : abandoned) command.done(ShuttingDown());
}

void Loader::Stop() {
  RequestStop();
  if (thread_.joinable()) thread_.join();
}

bool Loader::IsStopping() {
  const MutexLock lock(mutex_);
  return is_stopping_;
}

void Loader::Load(std::string name, std::optional<std::string> config, Done done) {
  Enqueue({std::bind_front(&Loader::LoadNow, this, std::move(name), std::move(config)),
           std::move(done)});
}

void Loader::Unload(std::string name, Done done) {
  Enqueue({std::bind_front(&Loader::UnloadNow, this, std::move(name)), std::move(done)});
}

void Loader::Enqueue(Command command) {
  absl::Status refusal = Unsupported("loading and unloading need --model-control-mode explicit");
  if (mode_ == ControlMode::kExplicit) {
    const MutexLock lock(mutex_);
    if (!is_stopping_ && commands_.size() < kMaxWaitingCommands) {
      commands_.push_back(std::move(command));
      return wake_.notify_one();
    }
    refusal = is_stopping_ ? ShuttingDown()
                           : absl::UnavailableError(Text(kMaxWaitingCommands,
                                                         " loads and unloads are waiting already"));
  }
  command.done(refusal);
}

std::optional<Loader::Command> Loader::AwaitCommand(Instant until) {
  MutexLock lock(mutex_);
  while (!is_stopping_ && commands_.empty() && Clock::now() < until) {
    lock.WaitFor(wake_, std::min<Duration>(until - Clock::now(), std::chrono::hours(1)));
  }
  if (commands_.empty()) return std::nullopt;
  Command command = std::move(commands_.front());
  commands_.pop_front();
  return command;
}

void Loader::Work(Health& health) {
  RollOutAll();
  for (bool is_first_round = true; !IsStopping(); is_first_round = false) {
    if (!health.is_ready() && !IsStopping()) ReportReadiness(health, is_first_round);
    ReturnMemory();

    const bool is_draining = has_freed_memory_ || std::ranges::any_of(std::views::values(rollouts_),
                                                                      &Rollout::is_draining);
    const Instant wake =
        is_draining ? std::min(NextScan(), Clock::now() + kDrainCheckInterval) : NextScan();
    if (const std::optional<Command> command = AwaitCommand(wake)) {
      command->done(Guarded(command->run));
    } else if (Clock::now() >= NextScan()) {
      Rescan();
      RollOutAll();
    }
  }
}

void Loader::RollOutAll() {
  for (const std::string& name : std::views::keys(rollouts_)) RollOut(name);
}

void Loader::ReportReadiness(Health& health, bool is_first_round) {
  const auto served = std::ranges::count_if(std::views::values(rollouts_), &Rollout::is_serving);
  // A server that waits to be told what to load must be ready, or nothing could reach it.
  const bool awaits_commands = mode_ == ControlMode::kExplicit && rollouts_.empty();
  if (served > 0 || awaits_commands) {
    Log(Severity::kInfo, "ready: serving ", served, " of ",
        std::max(rollouts_.size(), listed_.size()), " models");
    health.MarkLoaded();
  } else if (is_first_round && rollouts_.empty()) {
    Log(Severity::kWarning, "not ready: waiting for models in ", Quoted(options_.path));
  } else if (is_first_round) {
    Log(Severity::kError, "not ready: every model failed to load");
  }
}

Instant Loader::NextScan() const {
  if (mode_ == ControlMode::kNone) return Instant::max();
  const bool is_settling =
      std::ranges::any_of(std::views::values(rollouts_), &Rollout::is_settling);
  return last_scan_ +
         (is_settling ? std::min(options_.poll_interval, kSettling) : options_.poll_interval);
}

void Loader::Rescan() {
  const absl::StatusOr<Scan> scan = Guarded([this] { return scanner_.Run(); });
  last_scan_ = Clock::now();
  if (std::exchange(scan_status_, scan.status()) != scan.status() && !scan.ok()) {
    Log(Severity::kWarning, "keeping the models as they are: ", scan.status().message());
  }
  if (!scan.ok()) return;
  if (mode_ == ControlMode::kExplicit) return List(*scan);
  Follow(*scan, std::min(options_.poll_interval, kSettling));
}

void Loader::Follow(const Scan& scan, Duration settling) {
  for (const std::string& name : std::views::keys(scan)) rollouts_.try_emplace(name, name);
  for (auto& [name, rollout] : rollouts_) {
    const auto source = scan.find(name);
    const bool was_serving = rollout.is_serving();
    // A model's own folder, given as the path, does not look like one while it is being refilled.
    if (source == scan.end() && was_serving && rollout.ServedSource()->KeepsItsFolder()) continue;
    rollout.Observe(source == scan.end() ? nullptr : &source->second, last_scan_, settling);
    if (was_serving && !rollout.is_serving()) {
      Log(Severity::kInfo, "model ", Quoted(name), " is unloaded: its files have gone");
    }
  }
}

void Loader::List(const Scan& scan) {
  const std::map<std::string, int64_t> before = std::exchange(listed_, {});
  for (const auto& [name, source] : scan) listed_[name] = source.versions.rbegin()->first;
  for (const auto& [name, version] : before) {
    if (!listed_.contains(name)) Publish(name);
  }
  for (const std::string& name : std::views::keys(listed_)) Publish(name);
}

// A version enters service, and those that it replaces leave, in one `Publish`.
void Loader::RollOut(const std::string& name) {
  Rollout& rollout = rollouts_.at(name);
  while (true) {
    const std::vector<int64_t> retired = rollout.Retire();
    Publish(name);
    for (const int64_t version : retired) {
      Log(Severity::kInfo, "model ", Quoted(name), " version ", version, " is unloaded");
    }
    const VersionSource* next = rollout.Next();
    if (next == nullptr || IsStopping()) return;
    const int64_t version = next->located.version;
    auto served =
        LoadVersion(*next, rollout.PredecessorOf(version), serving_, scheduler_, metrics_);
    rollout.Record(version, std::move(served), Clock::now());
    has_freed_memory_ = true;
  }
}

void Loader::ReturnMemory() {
  // A round late, since another thread may still have been freeing a model that had just drained.
  if (std::exchange(has_freed_memory_, false)) malloc_trim(0);
  for (auto& [name, rollout] : rollouts_) {
    if (!rollout.ForgetDrained()) continue;
    has_freed_memory_ = true;
    Publish(name);
  }
  std::erase_if(rollouts_, [](const auto& entry) {
    return !entry.second.has_versions() && !entry.second.is_draining();
  });
}

std::vector<ModelEntry> Loader::EntriesOf(const std::string& name) const {
  std::vector<ModelEntry> entries;
  if (const auto found = rollouts_.find(name); found != rollouts_.end()) {
    entries = found->second.Entries(metrics_);
  }
  if (const auto found = listed_.find(name); entries.empty() && found != listed_.end()) {
    // Triton's word, also for a model that was never loaded.
    entries.push_back(
        {.name = name, .version = found->second, .failure = absl::NotFoundError("unloaded")});
  }
  return entries;
}

void Loader::Publish(const std::string& name) {
  std::vector<ModelEntry> entries = EntriesOf(name);
  if (entries.empty()) return repository_.Remove(name);
  repository_.Publish(std::move(entries));
}

// `name` is only looked up among the models that were found, and never becomes part of a path.
absl::StatusOr<ModelSource> Loader::Find(const std::string& name,
                                         const std::optional<std::string>& config) {
  std::map<std::string, std::string> json_configs;
  if (config) json_configs[name] = *config;
  if (std::optional<ModelSource> source = scanner_.RunFor(name, json_configs)) {
    listed_[name] = source->versions.rbegin()->first;
    return *std::move(source);
  }
  PD_ASSIGN_OR_RETURN(const Scan scan, scanner_.Run(json_configs));
  List(scan);
  const auto source = scan.find(name);
  if (source == scan.end()) return NoSuchModel(name);
  return source->second;
}

absl::Status Loader::LoadNow(const std::string& name, const std::optional<std::string>& config) {
  PD_ASSIGN_OR_RETURN(const ModelSource source, Find(name, config));
  Rollout& rollout = rollouts_.try_emplace(name, name).first->second;
  rollout.ForgetFailures();
  rollout.Observe(&source, Clock::now(), Duration(0));
  RollOut(name);
  return rollout.Next() != nullptr ? ShuttingDown() : rollout.Outcome();
}

absl::Status Loader::UnloadNow(const std::string& name) {
  const auto rollout = rollouts_.find(name);
  if (rollout == rollouts_.end()) {
    return listed_.contains(name) ? absl::OkStatus() : NoSuchModel(name);
  }
  rollout->second.Clear();
  Publish(name);
  Log(Severity::kInfo, "model ", Quoted(name), " is unloaded");
  return absl::OkStatus();
}

}  // namespace predictd::server
