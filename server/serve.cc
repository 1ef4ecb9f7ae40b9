#include "server/serve.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <future>
#include <utility>

#include "server/daemon.h"
#include "server/devices.h"
#include "server/log.h"

namespace predictd::server {
namespace {

using Clock = std::chrono::steady_clock;

// After the requests have had their time. A load, and some steps of a run, cannot be interrupted.
constexpr std::chrono::seconds kExitLimit{5};

double Seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

// Threads inherit the mask, which leaves the signals to `sigwait`.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// False if it is cut short. Only Ctrl-C does that: supervisors may send SIGTERM more than once.
bool Delay(Duration delay) {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  const Instant end = Clock::now() + delay;
  for (Duration left = delay; left > Duration(0); left = end - Clock::now()) {
    const timespec wait{.tv_sec = left / std::chrono::seconds(1),
                        .tv_nsec = (left % std::chrono::seconds(1)).count()};
    if (sigtimedwait(&interrupt, nullptr, &wait) == SIGINT) return false;
  }
  return true;
}

// Halfway, a balancer should have dropped this replica, so clients that reconnect reach another.
// Those that come back all the same are asked again at the end.
void ServeWhileClientsLeave(Daemon& daemon, Duration delay) {
  for (int half = 0; half < 2 && Delay(delay / 2); ++half) daemon.AskClientsToReconnect();
}

void DestroyWithin(Duration limit, std::unique_ptr<Daemon> daemon, int exit_code) {
  const std::future<void> stopped = std::async(std::launch::async, [&daemon] { daemon.reset(); });
  if (stopped.wait_for(limit) == std::future_status::timeout) {
    Log(Severity::kWarning, "exiting with work still running after ", Seconds(limit), " s");
    std::_Exit(exit_code);
  }
}

absl::StatusOr<std::unique_ptr<Daemon>> Start(const Flags& flags) {
  PD_ASSIGN_OR_RETURN(std::unique_ptr<Scheduler> scheduler, StartScheduler(flags.scheduler));
  return Daemon::Start(flags, std::move(scheduler), /*on_failure=*/[] { kill(getpid(), SIGTERM); });
}

}  // namespace

int Serve(const Flags& flags) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);  // Losing the log's reader must not end the server.
  SetLogFormat(flags.scheduler.log_format);

  absl::StatusOr<std::unique_ptr<Daemon>> started = Start(flags);
  if (!started.ok()) {
    Log(Severity::kError, started.status().message());
    return EXIT_FAILURE;
  }
  std::unique_ptr<Daemon> daemon = *std::move(started);
  int received = 0;
  sigwait(&stop_signals, &received);

  daemon->TurnUnready();
  const Duration delay = received == SIGTERM ? flags.repository.shutdown_delay : Duration(0);
  const char* const signal_name = received == SIGINT ? "SIGINT" : "SIGTERM";
  Log(Severity::kInfo, "stopping on ", daemon->has_failed() ? "a lost device" : signal_name,
      delay > Duration(0) ? Text(", after serving for ", Seconds(delay), " s more") : "");
  if (delay > Duration(0)) ServeWhileClientsLeave(*daemon, delay);

  const int exit_code = daemon->has_failed() ? EXIT_FAILURE : EXIT_SUCCESS;
  DestroyWithin(flags.repository.drain_limit + kExitLimit, std::move(daemon), exit_code);
  Log(Severity::kInfo, "stopped");
  return exit_code;
}

}  // namespace predictd::server
