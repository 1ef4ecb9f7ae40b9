#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "core/base/mutex.h"
#include "server/repository/control.h"
#include "server/repository/health.h"
#include "server/repository/loader_options.h"
#include "server/repository/rollout.h"

namespace predictd::server {

// Keeps a Repository in step with the files, on a thread of its own that loads one version at a
// time. Thread-safe.
class Loader : public ModelControl {
 public:
  // Borrows the first three.
  Loader(Repository& repository, Scheduler& scheduler, Metrics& metrics, LoaderOptions options,
         ServingOptions serving = {});
  ~Loader() override { Stop(); }

  // Lists the models as loading, and returns. Once they have loaded, `health`, which is borrowed,
  // is told. Fails if there is nothing to serve, and no reason to expect it later.
  absl::Status Start(Health& health);

  // Begins no further load, and answers the commands that wait. `Stop` also waits for the load in
  // progress, which cannot be interrupted. What is served stays so.
  void RequestStop() ABSL_LOCKS_EXCLUDED(mutex_);
  void Stop();

  void Load(std::string name, std::optional<std::string> config, Done done) override;
  void Unload(std::string name, Done done) override;

 private:
  struct Command {
    std::function<absl::Status()> run;
    Done done;
  };

  void Enqueue(Command command) ABSL_LOCKS_EXCLUDED(mutex_);
  std::optional<Command> AwaitCommand(Instant until) ABSL_LOCKS_EXCLUDED(mutex_);
  bool IsStopping() ABSL_LOCKS_EXCLUDED(mutex_);

  // The rest is for the thread alone, once it has started.
  absl::Status CheckFirstScan(const Scan& scan) const;
  void Work(Health& health);
  void ReportReadiness(Health& health, bool is_first_round);
  Instant NextScan() const;
  void Rescan();
  void Follow(const Scan& scan, Duration settling);
  void List(const Scan& scan);
  void RollOutAll();
  void RollOut(const std::string& name);
  void ReturnMemory();
  std::vector<ModelEntry> EntriesOf(const std::string& name) const;
  void Publish(const std::string& name);
  absl::StatusOr<ModelSource> Find(const std::string& name,
                                   const std::optional<std::string>& config);
  absl::Status LoadNow(const std::string& name, const std::optional<std::string>& config);
  absl::Status UnloadNow(const std::string& name);

  Repository& repository_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  const LoaderOptions options_;
  const ControlMode mode_;
  const ServingOptions serving_;

  Scanner scanner_;
  std::map<std::string, Rollout> rollouts_;
  // In explicit mode, the highest version of every model in the files, loaded or not.
  std::map<std::string, int64_t> listed_;
  Instant last_scan_;
  absl::Status scan_status_;
  bool has_freed_memory_ = false;

  Mutex mutex_;
  std::condition_variable wake_;
  std::deque<Command> commands_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace predictd::server
