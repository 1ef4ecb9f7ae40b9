#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <new>

#include "absl/cleanup/cleanup.h"

namespace predictd {
namespace {

absl::Status LastError(const char* action, const std::string& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, Text("cannot ", action, " ", Quoted(path)));
}

// Faulting a model's file in by small pages would take longer than reading it.
void PreferHugePages(void* memory, size_t bytes) {
  constexpr size_t kPageBytes = size_t{2} << 20;
  if (std::align(kPageBytes, kPageBytes, memory, bytes) != nullptr) {
    madvise(memory, bytes / kPageBytes * kPageBytes, MADV_HUGEPAGE);
  }
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return LastError("open", path);
  const absl::Cleanup closer = [file] { close(file); };
  struct stat info{};
  if (fstat(file, &info) != 0) return LastError("read", path);
  if (!S_ISREG(info.st_mode)) return Invalid(Quoted(path), " is not a regular file");

  std::string bytes;
  try {
    const size_t size = std::min(static_cast<size_t>(info.st_size), max_bytes);
    bytes.reserve(size);
    PreferHugePages(bytes.data(), size);
    bytes.resize(size);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(
        Text("no memory for the ", ByteSize(info.st_size), " of ", Quoted(path)));
  }
  size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = read(file, &bytes[filled], bytes.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return LastError("read", path);
    if (count > 0) filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return LastError("create", path);
  absl::Cleanup closer = [file] { close(file); };
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return LastError("write", path);
    if (count > 0) bytes.remove_prefix(count);
  }
  std::move(closer).Cancel();
  return close(file) == 0 ? absl::OkStatus() : LastError("write", path);
}

}  // namespace predictd
