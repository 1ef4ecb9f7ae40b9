// Graphviz runs as a child process, and is not linked. Its library keeps global state, cannot be
// stopped, and may take minutes or crash on a large graph; and a server does without it.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <csignal>
#include <system_error>

#include "core/describe/describe.h"

namespace predictd::describe {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxPictureBytes = size_t{64} << 20;
constexpr rlim_t kMaxMemoryBytes = rlim_t{4} << 30;
constexpr int kPollMilliseconds = 50;
// In inches at 96 dots each. A larger PNG is scaled down: Cairo's sides end at 32767 pixels.
constexpr const char* kMaxPngSize = "-Gsize=100,330";

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { Close(); }

  int fd() const { return fd_; }
  void Close() {
    if (fd_ >= 0) close(std::exchange(fd_, -1));
  }

 private:
  int fd_;
};

absl::Status SystemError(int code) {
  return absl::InternalError(Text("cannot run Graphviz: ", std::generic_category().message(code)));
}

// Leaves the file's position at its start.
absl::Status Fill(const Descriptor& file, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(file.fd(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(done));
    if (count < 0) return SystemError(errno);
    done += count;
  }
  return absl::OkStatus();
}

// `streams` become the child's standard input, output and error. It gets no other descriptor, and
// none of the signals that this process blocks is blocked in it.
absl::StatusOr<pid_t> Spawn(PlotFormat format, const std::array<int, 3>& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd < std::ssize(streams); ++fd) {
    posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, static_cast<int>(streams.size()));
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  const bool is_png = format == PlotFormat::kPng;
  const std::array<const char*, 4> arguments = {"dot", is_png ? "-Tpng" : "-Tsvg",
                                                is_png ? kMaxPngSize : nullptr, nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, &attributes,
                                 const_cast<char* const*>(arguments.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) {
    return absl::FailedPreconditionError(
        "SVG and PNG need Graphviz, whose `dot` is not on the PATH; install it (the package is "
        "graphviz), or ask for DOT");
  }
  if (error != 0) return SystemError(error);
  return child;
}

// The limit on time also ends a child that outlives this process. A lower limit that it has
// inherited stays.
void Confine(pid_t child, double max_seconds) {
  constexpr double kLongest = 1e6;
  const auto seconds =
      static_cast<rlim_t>(std::ceil(std::fmin(std::abs(max_seconds), kLongest))) + 1;
  for (const auto& [resource, most] :
       {std::pair(RLIMIT_AS, kMaxMemoryBytes), std::pair(RLIMIT_CPU, seconds),
        std::pair(RLIMIT_CORE, rlim_t{0})}) {
    const rlimit limit{most, most};
    prlimit(child, resource, &limit, nullptr);
  }
}

absl::StatusOr<std::string> ReadPicture(const Descriptor& pipe, const PlotOptions& options) {
  const Clock::time_point start = Clock::now();
  std::string picture;
  std::string buffer(size_t{1} << 16, '\0');
  while (std::chrono::duration<double>(Clock::now() - start).count() < options.max_seconds) {
    if (options.interrupt) PD_RETURN_IF_ERROR(options.interrupt());
    pollfd waiting{.fd = pipe.fd(), .events = POLLIN};
    if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t count = read(pipe.fd(), buffer.data(), buffer.size());
    if (count == 0) return picture;
    if (count < 0 && errno != EINTR) return SystemError(errno);
    if (count > 0) picture.append(buffer, 0, count);
    if (picture.size() > kMaxPictureBytes) {
      return absl::ResourceExhaustedError(
          Text("the picture takes more than ", ByteSize(kMaxPictureBytes), "; ask for DOT"));
    }
  }
  return absl::DeadlineExceededError(
      Text("Graphviz did not lay the graph out within ", options.max_seconds, " s; ask for DOT"));
}

absl::Status Complaint(int wait_status, const Descriptor& errors) {
  std::string text(256, '\0');
  text.resize(std::max<ssize_t>(pread(errors.fd(), text.data(), text.size(), 0), 0));
  text = text.substr(0, text.find('\n'));
  return absl::InternalError(Text("Graphviz ",
                                  WIFSIGNALED(wait_status)
                                      ? Text("was ended by signal ", WTERMSIG(wait_status))
                                      : Text("failed with status ", WEXITSTATUS(wait_status)),
                                  text.empty() ? "" : ": " + Printable(text), "; ask for DOT"));
}

}  // namespace

absl::StatusOr<std::string> Render(const std::string& dot, const PlotOptions& options) {
  if (options.format == PlotFormat::kDot) return dot;
  // Files in memory, so that only one stream can ever block.
  const Descriptor input(memfd_create("dot", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("dot-errors", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (input.fd() < 0 || errors.fd() < 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return SystemError(errno);
  }
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  PD_RETURN_IF_ERROR(Fill(input, dot));
  PD_ASSIGN_OR_RETURN(const pid_t child,
                      Spawn(options.format, {input.fd(), writing.fd(), errors.fd()}));
  writing.Close();
  Confine(child, options.max_seconds);

  absl::StatusOr<std::string> picture = ReadPicture(reading, options);
  if (!picture.ok()) kill(child, SIGKILL);
  int wait_status = 0;
  while (waitpid(child, &wait_status, 0) < 0 && errno == EINTR) {
  }
  if (picture.ok() && (wait_status != 0 || picture->empty())) return Complaint(wait_status, errors);
  return picture;
}

}  // namespace predictd::describe
