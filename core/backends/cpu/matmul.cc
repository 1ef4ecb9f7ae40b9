#include <utility>

#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/onednn.h"
#include "core/backends/cpu/products/dense.h"

namespace predictd::cpu {
namespace {

// A stack of matrices as it lies in memory, with leading axes of 1 up to `rank`.
MemoryDesc MatricesDesc(Shape shape, int rank, bool is_transposed) {
  shape.insert(shape.begin(), rank - shape.rank(), 1);
  Shape strides = RowMajorStrides(shape);
  if (is_transposed) {
    std::swap(shape[rank - 2], shape[rank - 1]);
    std::swap(strides[rank - 2], strides[rank - 1]);
  }
  return StridedDesc(shape, strides);
}

Primitive MakePrimitive(const ops::MatMul& op, const KernelRequest& request) {
  Shape a = request.input(0).shape;
  Shape b = request.input(1).shape;
  Shape result = request.node.type.shape;
  // A stack times one matrix is one tall product.
  if (!op.transpose_a && b.Product(0, b.rank() - 2) == 1) {
    a = {a.Product(0, a.rank() - 1), a.back()};
    b.erase(b.begin(), b.end() - 2);
    result = {a[0], result.back()};
  }
  const int rank = result.rank();
  return Primitive(DescribeMatMul(
      op.epilogue,
      {.source = MatricesDesc(a, rank, op.transpose_a),
       .weights = MatricesDesc(b, rank, op.transpose_b),
       .bias = op.epilogue.has_bias ? MatricesDesc({result.back()}, rank, false) : MemoryDesc(),
       .result = MatricesDesc(result, rank, false)}));
}

}  // namespace

absl::StatusOr<Kernel> KernelFor(const ops::MatMul& op, const KernelRequest& request) {
  if (SuitsDense(op, request)) return DenseKernel(op, request);
  const auto primitive =
      SharedByLikeNodes<Primitive>(request, [&] { return MakePrimitive(op, request); });
  Kernel kernel;
  kernel.run = [primitive, epilogue = op.epilogue,
                bytes = request.node.type.bytes()](const Buffers& buffers) {
    return primitive->Run(PrepareProduct(epilogue, buffers, bytes));
  };
  kernel.memory = ProductNeeds(op.epilogue, primitive->scratch_bytes());
  kernel.calls_library = true;
  return kernel;
}

}  // namespace predictd::cpu
