// For LD_PRELOAD. It adds up the bytes that `memcpy` and `memmove` copy out of memory that is
// filled with one marked value, in the first 8 bytes of the file that COPY_COUNTER names.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace {

using Move = void* (*)(void*, const void*, size_t);

constexpr uint32_t kMark = 0x3f123456;  // As in large_model.py.
constexpr size_t kLeastBytes = 64;

std::atomic<uint64_t>* total = nullptr;

[[gnu::constructor]] void OpenCounter() {
  const char* path = std::getenv("COPY_COUNTER");  // NOLINT(concurrency-mt-unsafe)
  if (path == nullptr) return;
  void* page = mmap(nullptr, sizeof(*total), PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
  if (page != MAP_FAILED) total = static_cast<std::atomic<uint64_t>*>(page);
}

// A piece of a message may begin in the middle of a value.
bool IsMarked(const unsigned char* bytes) {
  uint32_t last_four = 0;
  for (int i = 0; i < 7; ++i) {
    last_four = last_four >> 8 | static_cast<uint32_t>(bytes[i]) << 24;
    if (last_four == kMark) return true;
  }
  return false;
}

void* CountAndMove(void* to, const void* from, size_t size) {
  static const auto move = reinterpret_cast<Move>(dlsym(RTLD_NEXT, "memmove"));
  if (total != nullptr && size >= kLeastBytes &&
      IsMarked(static_cast<const unsigned char*>(from) + size / 2)) {
    *total += size;
  }
  return move(to, from, size);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" void* memcpy(void* to, const void* from, size_t size) noexcept {
  return CountAndMove(to, from, size);
}
extern "C" void* memmove(void* to, const void* from, size_t size) noexcept {
  return CountAndMove(to, from, size);
}
// NOLINTEND(readability-identifier-naming)
