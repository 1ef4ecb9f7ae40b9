#include "core/backends/cpu/elementwise.h"

#include <algorithm>
#include <array>

#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/strided.h"
#include "core/backends/cpu/threads.h"
#include "core/backends/cpu/vector_math.h"
#include "core/tensor/convert.h"

namespace predictd::cpu {
namespace {

// A chain passes this many elements through all its steps while they are in the L1 cache.
constexpr int64_t kTile = 1024;

// Runs a chain on tensors of `dtype`, computing in T, which is `compute_dtype`.
template <typename T>
class ChainLoop {
 public:
  ChainLoop(ops::Chain chain, const KernelRequest& request, DType compute_dtype)
      : chain_(std::move(chain)),
        dtype_(request.node.type.dtype),
        compute_dtype_(compute_dtype),
        count_(request.node.type.shape.elements()) {
    for (size_t index = 0; index < request.node.inputs.size(); ++index) {
      views_.push_back(StridedView::OfBroadcast(request.input(index), request.node.type.shape));
    }
  }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelFor((count_ + kTile - 1) / kTile, kTile, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kTile; first < end * kTile; first += kTile) {
        RunTile(buffers, first, std::min(kTile, count_ - first));
      }
    });
    return absl::OkStatus();
  }

  // See ChainOnValues.
  void RunInPlace(const Buffers& buffers, int64_t first, int64_t count, T* values) const {
    for (int64_t done = 0; done < count; done += kTile) {
      T* tile = values + done;
      RunSteps(buffers, first + done, std::min(kTile, count - done), tile, tile, tile);
    }
  }

 private:
  struct alignas(kAlignment) Tile : std::array<T, kTile> {};

  // The output may lie over any input, so only the last step writes to it.
  void RunTile(const Buffers& buffers, int64_t first, int64_t count) const {
    Tile running;
    const bool is_native = dtype_ == compute_dtype_;
    T* result = is_native ? buffers.out<T>() + first : running.data();
    RunSteps(buffers, first, count, Fetch(buffers, 0, first, count, running), running.data(),
             result);
    if (!is_native) {
      ConvertElements(compute_dtype_, result, dtype_, buffers.output + first * SizeOf(dtype_),
                      count);
    }
  }

  void RunSteps(const Buffers& buffers, int64_t first, int64_t count, const T* x, T* running,
                T* result) const {
    Tile operand;
    size_t next_input = 1;
    for (const ops::Chain::Step& step : chain_.steps) {
      T* y = &step == &chain_.steps.back() ? result : running;
      if (const auto* unary = std::get_if<ops::Unary>(&step.op)) {
        ApplyToEach(*unary, x, y, count);
      } else {
        const T* other = Fetch(buffers, next_input++, first, count, operand);
        ApplyToEach(std::get<ops::Binary>(step.op).kind, step.operand_first ? other : x,
                    step.operand_first ? x : other, y, count);
      }
      x = y;
    }
  }

  // Where part of an input is, broadcast and as T: in place if it can be, and otherwise in `tile`.
  const T* Fetch(const Buffers& buffers, size_t input, int64_t first, int64_t count,
                 Tile& tile) const {
    const StridedView& view = views_[input];
    if (dtype_ != compute_dtype_) {
      Tile narrow;
      view.Read(buffers.inputs[input], first, count, reinterpret_cast<std::byte*>(narrow.data()));
      ConvertElements(dtype_, narrow.data(), compute_dtype_, tile.data(), count);
    } else if (view.is_dense()) {
      return buffers.in<T>(input) + first;
    } else {
      view.Read(buffers.inputs[input], first, count, reinterpret_cast<std::byte*>(tile.data()));
    }
    return tile.data();
  }

  ops::Chain chain_;
  std::vector<StridedView> views_;
  DType dtype_;
  DType compute_dtype_;
  int64_t count_;
};

// T is any type as wide as the elements.
template <typename T>
void SelectRange(const std::array<StridedView, 3>& views, const Buffers& buffers, int64_t begin,
                 int64_t end) {
  std::array<std::byte, kTile> conditions;
  std::array<T, kTile> chosen;
  std::array<T, kTile> others;
  for (int64_t first = begin; first < end; first += kTile) {
    const int64_t count = std::min(kTile, end - first);
    views[0].Read(buffers.inputs[0], first, count, conditions.data());
    views[1].Read(buffers.inputs[1], first, count, reinterpret_cast<std::byte*>(chosen.data()));
    views[2].Read(buffers.inputs[2], first, count, reinterpret_cast<std::byte*>(others.data()));
    T* y = buffers.out<T>() + first;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T a = chosen[i];
      const T b = others[i];
      y[i] = conditions[i] != std::byte{0} ? a : b;
    }
  }
}

}  // namespace

Kernel KernelFor(const ops::Chain& op, const KernelRequest& request) {
  Kernel kernel;
  const DType dtype = request.node.type.dtype;
  const auto compute_in = [&]<typename T>(T /*example*/, DType compute_dtype) {
    kernel.run = ChainLoop<T>(op, request, compute_dtype);
  };
  if (dtype == DType::kFloat32) {
    compute_in(float{}, dtype);
  } else {
    VisitWideType(dtype, compute_in);
  }
  if (request.input(0) == request.node.type) kernel.memory.can_overwrite = 0;
  return kernel;
}

ChainOnValues MakeChainOnValues(const ops::Chain& op, const KernelRequest& request) {
  return [loop = ChainLoop<float>(op, request, DType::kFloat32)](
             std::span<const std::byte* const> inputs, int64_t first, int64_t count,
             float* values) { loop.RunInPlace({inputs}, first, count, values); };
}

Kernel KernelFor(const ops::Unary& op, const KernelRequest& request) {
  return KernelFor(ops::Chain{{{op}}}, request);
}

Kernel KernelFor(const ops::Binary& op, const KernelRequest& request) {
  return KernelFor(ops::Chain{{{op}}}, request);
}

Kernel KernelFor(const ops::Select& /*op*/, const KernelRequest& request) {
  const TensorType& type = request.node.type;
  const auto view = [&](size_t input) {
    return StridedView::OfBroadcast(request.input(input), type.shape);
  };
  const size_t bytes = SizeOf(type.dtype);
  const auto select = bytes == 4   ? SelectRange<uint32_t>
                      : bytes == 8 ? SelectRange<uint64_t>
                      : bytes == 2 ? SelectRange<uint16_t>
                                   : SelectRange<uint8_t>;
  return {[select, views = std::array{view(0), view(1), view(2)},
           count = type.shape.elements()](const Buffers& buffers) {
    ParallelFor(count, 1, [&](int64_t begin, int64_t end) { select(views, buffers, begin, end); });
    return absl::OkStatus();
  }};
}

Kernel KernelFor(const ops::Cast& op, const KernelRequest& request) {
  return {[from = request.input(0).dtype, to = op.dtype,
           count = request.node.type.shape.elements()](const Buffers& buffers) {
    ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      ConvertElements(from, buffers.inputs[0] + begin * SizeOf(from), to,
                      buffers.output + begin * SizeOf(to), end - begin);
    });
    return absl::OkStatus();
  }};
}

}  // namespace predictd::cpu
