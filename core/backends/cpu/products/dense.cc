#include "core/backends/cpu/products/dense.h"

#include "core/backends/cpu/products/panels.h"
#include "core/backends/cpu/products/work_split.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {

bool SuitsDense(const ops::MatMul& op, const KernelRequest& request) {
  const Shape& weights = request.input(1).shape;
  if (op.transpose_a || weights.Product(0, weights.rank() - 2) != 1 || !request.CanPack(1)) {
    return false;
  }
  // Panels pad a deep matrix of few columns to many times its size.
  constexpr int64_t kAffordableFloats = 1 << 20;
  return PackedFloats(request.input(0).shape.back(), request.node.type.shape.back()) <=
         std::max(4 * weights.elements(), kAffordableFloats);
}

absl::StatusOr<Kernel> DenseKernel(const ops::MatMul& op, const KernelRequest& request) {
  const int64_t depth = request.input(0).shape.back();
  const int64_t columns = request.node.type.shape.back();
  const auto pack = [&](const float* stored, float* to) {
    PackPanels({stored, depth, columns, op.transpose_b ? 1 : columns, op.transpose_b ? depth : 1},
               to);
  };
  PD_ASSIGN_OR_RETURN(
      const float* weights,
      PackedInput(request, 1, Fingerprint::Of(absl::string_view("dense"), op.transpose_b),
                  PackedFloats(depth, columns), pack));
  const WorkSplit split({request.node.type.shape.elements() / columns, PanelCount(columns), depth});
  const auto run = [=, epilogue = op.epilogue,
                    activation = Activation::Of(op.epilogue.activation)](const Buffers& buffers) {
    const float* residual = ResidualOf(epilogue, buffers);
    ParallelEach(split.items(), [&](int64_t item, int /*thread*/) {
      const Range rows = split.Rows(item);
      const EvenRows from(rows.size(), depth);
      const EvenRows to(rows.size(), columns);
      Multiply({buffers.in(0) + rows.begin * depth, from.offsets(), kOneRun, depth},
               {weights, columns}, split.Panels(item),
               {.data = buffers.out() + rows.begin * columns,
                .rows = to.offsets().data(),
                .bias = BiasOf(epilogue, buffers),
                .residual = residual != nullptr ? residual + rows.begin * columns : nullptr,
                .activation = activation});
    });
    return absl::OkStatus();
  };
  return Kernel{.run = run, .memory = ProductNeeds(op.epilogue, 0), .packed_input = 1};
}

}  // namespace predictd::cpu
