#include <algorithm>
#include <cstring>

#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/strided.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

Kernel CopyOf(StridedView view, const TensorType& type) {
  return {[view = std::move(view), count = type.shape.elements(),
           size = SizeOf(type.dtype)](const Buffers& buffers) {
    ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      view.Read(buffers.inputs[0], begin, end - begin, buffers.output + begin * size);
    });
    return absl::OkStatus();
  }};
}

}  // namespace

Kernel KernelFor(const ops::Broadcast& op, const KernelRequest& request) {
  return CopyOf(StridedView::OfBroadcast(request.input(0), op.shape), request.node.type);
}

Kernel KernelFor(const ops::Transpose& op, const KernelRequest& request) {
  const Shape source_strides = RowMajorStrides(request.input(0).shape);
  Shape strides;
  for (const int64_t axis : op.order) strides.push_back(source_strides[axis]);
  return CopyOf({request.node.type, strides}, request.node.type);
}

Kernel KernelFor(const ops::Slice& op, const KernelRequest& request) {
  Shape strides = RowMajorStrides(request.input(0).shape);
  const int64_t offset = op.begin * strides[op.axis];
  if (op.count > 1) strides[op.axis] *= op.step;  // A lone entry's step may be of any size.
  Kernel kernel = CopyOf({request.node.type, strides, offset}, request.node.type);
  if (request.node.type.shape.Product(0, op.axis) > 1 || (op.step != 1 && op.count > 1))
    return kernel;

  const size_t start = offset * SizeOf(request.node.type.dtype);
  return {[start, copy = std::move(kernel.run)](const Buffers& buffers) {
            return buffers.output == buffers.inputs[0] + start ? absl::OkStatus() : copy(buffers);
          },
          {.is_part_of_input_at = start}};
}

Kernel KernelFor(const ops::Concat& op, const KernelRequest& request) {
  // The output is `rows` rows, each made of one row of every input in turn.
  const int64_t rows = request.node.type.shape.Product(0, op.axis);
  std::vector<int64_t> widths(request.node.inputs.size());
  for (size_t part = 0; part < widths.size(); ++part) {
    widths[part] = request.input(part).bytes() / rows;
  }
  const auto width = static_cast<int64_t>(request.node.type.bytes() / rows);

  const auto run = [=](const Buffers& buffers) {
    const auto is_in_place = [&](size_t part, int64_t start) {
      return rows == 1 && buffers.inputs[part] == buffers.output + start;
    };
    size_t placed = 0;
    for (int64_t start = 0; placed < widths.size() && is_in_place(placed, start);) {
      start += widths[placed++];
    }
    if (placed == widths.size()) return absl::OkStatus();
    ParallelFor(rows * width, 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / width; row * width < end; ++row) {
        int64_t start = row * width;
        for (size_t part = 0; part < widths.size(); start += widths[part++]) {
          const int64_t from = std::max(start, begin);
          const int64_t to = std::min(start + widths[part], end);
          if (from >= to || is_in_place(part, start)) continue;
          std::memcpy(buffers.output + from,
                      buffers.inputs[part] + row * widths[part] + (from - start), to - from);
        }
      }
    });
    return absl::OkStatus();
  };
  return {run, {.is_inputs_in_turn = rows == 1}};
}

}  // namespace predictd::cpu
