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

struct Stacks {
  Shape a;
  Shape b;
  Shape result;
};

// Drops leading axes of 1, and joins neighbours along which the same factors repeat.
Stacks WithFewestAxes(Stacks from) {
  const int rank = from.result.rank();
  from.a.insert(from.a.begin(), rank - from.a.rank(), 1);
  from.b.insert(from.b.begin(), rank - from.b.rank(), 1);
  Stacks to;
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_leading = axis < rank - 2;
    if (is_leading && from.result[axis] == 1) continue;
    const bool joins = is_leading && !to.a.empty() && (to.a.back() == 1) == (from.a[axis] == 1) &&
                       (to.b.back() == 1) == (from.b[axis] == 1);
    for (Shape Stacks::* stack : {&Stacks::a, &Stacks::b, &Stacks::result}) {
      if (!joins) (to.*stack).push_back(1);
      (to.*stack).back() *= (from.*stack)[axis];
    }
  }
  return to;
}

Stacks StacksOf(const ops::MatMul& op, const KernelRequest& request) {
  const Shape& a = request.input(0).shape;
  const Shape& b = request.input(1).shape;
  const Shape& result = request.node.type.shape;
  // A stack times one matrix is one tall product.
  if (!op.transpose_a && b.Product(0, b.rank() - 2) == 1) {
    const int64_t rows = a.Product(0, a.rank() - 1);
    return {{rows, a.back()}, {b.end() - 2, b.end()}, {rows, result.back()}};
  }
  return result.rank() > DNNL_MAX_NDIMS ? WithFewestAxes({a, b, result}) : Stacks{a, b, result};
}

Primitive MakePrimitive(const ops::MatMul& op, const Stacks& stacks) {
  const auto& [a, b, result] = stacks;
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
  const Stacks stacks = StacksOf(op, request);
  if (stacks.result.rank() > DNNL_MAX_NDIMS) {
    return Invalid("cannot multiply ", request.input(0).shape, " by ", request.input(1).shape,
                   ": they broadcast by turns along more than ", DNNL_MAX_NDIMS - 2, " axes");
  }
  const auto primitive =
      SharedByLikeNodes<Primitive>(request, [&] { return MakePrimitive(op, stacks); });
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
