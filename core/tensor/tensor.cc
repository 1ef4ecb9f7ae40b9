#include "core/tensor/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>

namespace predictd {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMinReturnedBytes = size_t{64} << 10;
constexpr std::chrono::seconds kMinReturnedAge{1};

// glibc keeps up to 64 MiB at the end of each thread's heap, where even malloc_trim leaves it. That
// spares the next request its page faults. But a buffer that has lived long, such as a weight or an
// arena, has no successor waiting, so its pages go back to the system.
struct ReturnIfOld {
  void operator()(std::byte* memory) const {
    if (std::chrono::steady_clock::now() - birth >= kMinReturnedAge) {
      const size_t page = sysconf(_SC_PAGESIZE);
      void* first = memory;
      size_t rest = bytes;
      if (std::align(page, page, first, rest)) madvise(first, rest / page * page, MADV_DONTNEED);
    }
    std::free(memory);
  }

  size_t bytes;
  std::chrono::steady_clock::time_point birth = std::chrono::steady_clock::now();
};

absl::Status CheckByteCount(const TensorType& type, size_t found) {
  PD_RETURN_IF_ERROR(Validate(type.shape));
  if (type.bytes() == found) return absl::OkStatus();
  return Invalid("expected ", type.bytes(), " bytes for ", type, ", found ", found);
}

}  // namespace

absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(size_t bytes) {
  // Huge pages spare the kernels most of their TLB misses on weights and arenas.
  const bool is_huge = bytes >= kHugePageBytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_huge ? kHugePageBytes : kAlignment, std::max<size_t>(bytes, 1))) {
    return absl::ResourceExhaustedError(Text("out of memory: cannot allocate ", ByteSize(bytes)));
  }
  if (is_huge) madvise(memory, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  auto* const start = static_cast<std::byte*>(memory);
  if (bytes < kMinReturnedBytes) return std::shared_ptr<std::byte>(start, std::free);
  return std::shared_ptr<std::byte>(start, ReturnIfOld{bytes});
}

absl::StatusOr<Tensor> Tensor::Allocate(TensorType type) {
  PD_RETURN_IF_ERROR(Validate(type.shape));
  PD_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> data, AllocateBytes(type.bytes()));
  return Tensor(std::move(type), std::move(data));
}

absl::StatusOr<Tensor> Tensor::Copy(TensorType type, std::span<const std::byte> bytes) {
  PD_RETURN_IF_ERROR(CheckByteCount(type, bytes.size()));
  PD_ASSIGN_OR_RETURN(Tensor tensor, Allocate(std::move(type)));
  std::copy(bytes.begin(), bytes.end(), tensor.data_.get());
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Borrow(TensorType type, std::span<const std::byte> bytes,
                                      const std::shared_ptr<const void>& owner) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % SizeOf(type.dtype) != 0) {
    return Copy(std::move(type), bytes);
  }
  PD_RETURN_IF_ERROR(CheckByteCount(type, bytes.size()));
  return Tensor(std::move(type), {owner, const_cast<std::byte*>(bytes.data())});
}

Tensor Tensor::Reshaped(Shape shape) const { return {{dtype(), std::move(shape)}, data_}; }

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  const size_t row_bytes = shape().Product(1, shape().rank()) * SizeOf(dtype());
  return {{dtype(), shape().With(0, count)}, {data_, data_.get() + first * row_bytes}};
}

}  // namespace predictd
