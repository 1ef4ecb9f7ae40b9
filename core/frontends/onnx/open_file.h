// A file that is read in parts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "core/base/status.h"

namespace predictd::onnx {

struct Extent {
  int64_t offset = 0;
  int64_t length = 0;
};

// Stays the same file, whatever is renamed over it.
class OpenFile {
 public:
  // Refuses anything but a regular file, since a pipe could block for ever.
  static absl::StatusOr<OpenFile> Open(const std::string& path);

  OpenFile(OpenFile&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), size_(other.size_) {}
  OpenFile& operator=(OpenFile&&) = delete;
  ~OpenFile();

  int descriptor() const { return descriptor_; }
  int64_t size() const { return size_; }

  // Fills all of `bytes`.
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;

  absl::StatusOr<std::string> ReadStart(size_t max_bytes) const;

 private:
  explicit OpenFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
  int64_t size_ = 0;
};

}  // namespace predictd::onnx
