#include <algorithm>
#include <limits>
#include <optional>

#include "core/backends/cpu/blocks.h"
#include "core/backends/cpu/constants.h"
#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/onednn.h"
#include "core/backends/cpu/products/depthwise.h"
#include "core/backends/cpu/products/direct_conv.h"
#include "core/backends/cpu/products/winograd.h"

namespace predictd::cpu {
namespace {

using ops::kPlain;

// oneDNN's generated code addresses one image with 32-bit offsets.
constexpr size_t kMaxImageBytes = std::numeric_limits<int32_t>::max();

// Other blocks come only from the GPU's passes.
bool IsLibraryBlock(int block) { return block == kPlain || block == 8 || block == 16; }

// The convolution's tensors as oneDNN thinks of them: plain, and with groups on an axis of their
// own.
struct ConvShapes {
  ConvShapes(const ops::Conv& op, const KernelRequest& request) : weights(request.input(1).shape) {
    source = *ops::PlainShape(request.input(0).shape, op.input_block, weights[1] * op.groups);
    result = *ops::PlainShape(request.node.type.shape, op.output_block, weights[0]);
    if (op.groups > 1) {
      weights[0] /= op.groups;
      weights.insert(weights.begin(), op.groups);
    }
  }

  Shape source;
  Shape weights;
  Shape result;
};

struct ConvPrimitive {
  Primitive primitive;
  // oneDNN has no fast code for some blocked convolutions, such as those whose padding is wider
  // than their kernel. They run on plain copies in scratch memory.
  bool needs_plain_copies;
};

ConvPrimitive MakePrimitive(const ops::Conv& op, const ConvShapes& shapes) {
  const auto describe = [&](int input_block, int output_block) {
    return DescribeConv(
        op, {.source = ImageDesc(shapes.source, input_block),
             .weights = AnyDesc(shapes.weights),
             .bias = op.epilogue.has_bias ? StridedDesc({shapes.result[1]}, {1}) : MemoryDesc(),
             .result = ImageDesc(shapes.result, output_block)});
  };
  if (!IsLibraryBlock(op.input_block) || !IsLibraryBlock(op.output_block)) {
    return {Primitive(describe(kPlain, kPlain)), true};
  }
  const dnnl::primitive_desc direct = describe(op.input_block, op.output_block);
  const bool is_plain = op.input_block == kPlain && op.output_block == kPlain;
  if (is_plain || (direct && !IsReference(direct))) return {Primitive(direct), false};
  return {Primitive(describe(kPlain, kPlain)), true};
}

// Runs one node. Scratch memory holds the primitive's own, and then whichever copies are needed.
class ConvRunner {
 public:
  ConvRunner(const ops::Conv& op, const KernelRequest& request)
      : op_(op),
        shapes_(op, request),
        result_bytes_(request.node.type.bytes()),
        conv_(
            SharedByLikeNodes<ConvPrimitive>(request, [&] { return MakePrimitive(op, shapes_); })),
        scratch_bytes_(Aligned(conv_->primitive.scratch_bytes())) {
    if (conv_->needs_plain_copies) {
      plain_source_at_ = Reserve(shapes_.source.elements() * sizeof(float));
      plain_result_at_ = Reserve(shapes_.result.elements() * sizeof(float));
    }
  }

  // Puts constant weights in the primitive's layout now, once for the model. Others are reordered
  // on every run.
  absl::Status PrepareWeights(const KernelRequest& request) {
    const MemoryDesc stored = StridedDesc(shapes_.weights, RowMajorStrides(shapes_.weights));
    const MemoryDesc& wanted = conv_->primitive.weights_desc();
    if (stored == wanted) return absl::OkStatus();
    const NodeId weights = request.node.inputs[1];
    if (request.CanPack(1)) {
      PD_ASSIGN_OR_RETURN(
          packed_weights_,
          request.constants->GetPacked(weights, FingerprintOf(wanted), [&](const Tensor& plain) {
            return Pack(plain, stored, wanted);
          }));
      return absl::OkStatus();
    }
    reorder_ = Primitive::Reorder(stored, wanted);
    weights_at_ = Reserve(wanted.get_size());
    reorder_scratch_at_ = Reserve(reorder_->scratch_bytes());
    return absl::OkStatus();
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  bool has_packed_weights() const { return packed_weights_ != nullptr; }

  absl::Status operator()(const Buffers& buffers) const {
    Primitive::Arguments arguments = PrepareProduct(op_.epilogue, buffers, result_bytes_);
    if (packed_weights_ != nullptr) arguments.weights = packed_weights_;
    if (reorder_) {
      PD_RETURN_IF_ERROR(reorder_->Run({.source = arguments.weights,
                                        .result = buffers.scratch + weights_at_,
                                        .scratch = buffers.scratch + reorder_scratch_at_}));
      arguments.weights = buffers.scratch + weights_at_;
    }
    return conv_->needs_plain_copies ? RunOnPlainCopies(arguments, buffers)
                                     : conv_->primitive.Run(arguments);
  }

 private:
  static absl::StatusOr<Tensor> Pack(const Tensor& plain, const MemoryDesc& from,
                                     const MemoryDesc& to) {
    const Primitive reorder = Primitive::Reorder(from, to);
    PD_ASSIGN_OR_RETURN(Tensor packed,
                        Tensor::Allocate({DType::kUint8, {static_cast<int64_t>(to.get_size())}}));
    PD_ASSIGN_OR_RETURN(const auto scratch, AllocateBytes(reorder.scratch_bytes()));
    PD_RETURN_IF_ERROR(reorder.Run({.source = plain.bytes().data(),
                                    .result = packed.mutable_bytes().data(),
                                    .scratch = scratch.get()}));
    return packed;
  }

  size_t Reserve(size_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + Aligned(bytes));
  }

  absl::Status RunOnPlainCopies(Primitive::Arguments arguments, const Buffers& buffers) const {
    if (op_.input_block != kPlain) {
      auto* source = reinterpret_cast<float*>(buffers.scratch + plain_source_at_);
      CopyFromBlocks(shapes_.source, op_.input_block, buffers.in(0), source);
      arguments.source = source;
    }
    if (op_.output_block == kPlain) return conv_->primitive.Run(arguments);

    auto* result = reinterpret_cast<float*>(buffers.scratch + plain_result_at_);
    if (op_.epilogue.has_residual) {
      CopyFromBlocks(shapes_.result, op_.output_block, buffers.out(), result);
    }
    arguments.result = result;
    PD_RETURN_IF_ERROR(conv_->primitive.Run(arguments));
    CopyToBlocks(shapes_.result, op_.output_block, result, buffers.out());
    return absl::OkStatus();
  }

  ops::Conv op_;
  ConvShapes shapes_;
  size_t result_bytes_;
  std::shared_ptr<const ConvPrimitive> conv_;
  const std::byte* packed_weights_ = nullptr;  // The executable keeps them alive.
  std::optional<Primitive> reorder_;
  size_t scratch_bytes_;
  size_t plain_source_at_ = 0;
  size_t plain_result_at_ = 0;
  size_t weights_at_ = 0;
  size_t reorder_scratch_at_ = 0;
};

}  // namespace

absl::StatusOr<Kernel> KernelFor(const ops::Conv& op, const KernelRequest& request) {
  if (const std::optional<ConvGeometry> geometry = ConvGeometry::Of(request)) {
    if (const std::optional<int> tile = ChooseWinogradTile(*geometry)) {
      return WinogradKernel(*geometry, *tile, request);
    }
    if (SuitsDepthwise(*geometry)) return DepthwiseKernel(*geometry, request);
    if (SuitsDirectConv(*geometry)) return DirectConvKernel(*geometry, request);
  }
  const size_t image_bytes =
      std::max(request.input(0).bytes(), request.node.type.bytes()) / request.node.type.shape[0];
  if (image_bytes > kMaxImageBytes) {
    return Invalid("one image takes ", ByteSize(image_bytes),
                   " here, and a convolution takes less than 2 GiB");
  }
  auto runner = std::make_shared<ConvRunner>(op, request);
  PD_RETURN_IF_ERROR(runner->PrepareWeights(request));
  Kernel kernel{[runner](const Buffers& buffers) { return (*runner)(buffers); }};
  kernel.memory = ProductNeeds(op.epilogue, runner->scratch_bytes());
  kernel.calls_library = true;
  if (runner->has_packed_weights()) kernel.packed_input = 1;
  return kernel;
}

}  // namespace predictd::cpu
