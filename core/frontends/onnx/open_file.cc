#include "core/frontends/onnx/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace predictd::onnx {

absl::StatusOr<OpenFile> OpenFile::Open(const std::string& path) {
  OpenFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (file.descriptor_ < 0 || fstat(file.descriptor_, &info) != 0) {
    const int error = errno;
    return absl::ErrnoToStatus(error, Text("cannot open ", Quoted(path)));
  }
  if (!S_ISREG(info.st_mode)) return Invalid(Quoted(path), " is not a regular file");
  file.size_ = info.st_size;
  return file;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status OpenFile::Read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count == 0) return Invalid("the file was cut short while it was read");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read the file");
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> OpenFile::ReadStart(size_t max_bytes) const {
  std::string start(std::min(static_cast<size_t>(size_), max_bytes), '\0');
  PD_RETURN_IF_ERROR(Read(0, std::as_writable_bytes(std::span(start))));
  return start;
}

}  // namespace predictd::onnx
