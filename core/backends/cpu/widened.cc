#include "core/backends/cpu/widened.h"

#include <utility>

#include "core/backends/cpu/threads.h"
#include "core/tensor/convert.h"

namespace predictd::cpu {
namespace {

// A tensor of the node, and where its float32 copy lies in scratch memory if it needs one.
struct Operand {
  TensorType type;
  size_t copy_at = 0;

  void Convert(DType from, const std::byte* source, DType to, std::byte* result) const {
    ParallelFor(type.shape.elements(), 16, [&](int64_t begin, int64_t end) {
      ConvertElements(from, source + begin * SizeOf(from), to, result + begin * SizeOf(to),
                      end - begin);
    });
  }
};

TensorType Widened(TensorType type) {
  if (IsHalf(type.dtype)) type.dtype = DType::kFloat32;
  return type;
}

absl::StatusOr<Kernel> MakeWideKernel(const KernelRequest& request) {
  Graph wide;
  Node node{.op = request.node.op, .type = Widened(request.node.type)};
  if (auto* chain = std::get_if<ops::Chain>(&node.op)) chain->stored_as.reset();
  for (int index = 0; index < std::ssize(request.node.inputs); ++index) {
    const TensorType type = Widened(request.input(index));
    wide.nodes.push_back({.op = ops::Input{index, type}, .type = type});
    node.inputs.push_back(index);
  }
  return MakeKernel({wide, node, nullptr, request.primitives});
}

}  // namespace

bool NeedsWidening(const KernelRequest& request) {
  const Node& node = request.node;
  if (const auto* chain = node.As<ops::Chain>()) return chain->stored_as.has_value();
  return IsHalf(node.type.dtype) &&
         (node.As<ops::Conv>() || node.As<ops::MatMul>() || node.As<ops::Pool>() ||
          node.As<ops::ToBlocks>() || node.As<ops::FromBlocks>() || node.As<ops::Normalize>() ||
          node.As<ops::Resample>());
}

absl::StatusOr<Kernel> WidenedKernel(const KernelRequest& request) {
  PD_ASSIGN_OR_RETURN(Kernel wide, MakeWideKernel(request));
  size_t scratch_bytes = Aligned(wide.memory.scratch_bytes);
  const auto place = [&](const TensorType& type) {
    const size_t bytes = IsHalf(type.dtype) ? Aligned(Widened(type).bytes()) : 0;
    return Operand{type, std::exchange(scratch_bytes, scratch_bytes + bytes)};
  };
  std::vector<Operand> inputs;
  inputs.reserve(request.node.inputs.size());
  for (const NodeId input : request.node.inputs) inputs.push_back(place(request.graph[input].type));
  const Operand result = place(request.node.type);

  const auto run = [inputs, result, run_wide = std::move(wide.run)](const Buffers& buffers) {
    std::vector<const std::byte*> addresses(buffers.inputs.begin(), buffers.inputs.end());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Operand& input = inputs[index];
      if (!IsHalf(input.type.dtype)) continue;
      std::byte* copy = buffers.scratch + input.copy_at;
      input.Convert(input.type.dtype, std::exchange(addresses[index], copy), DType::kFloat32, copy);
    }
    if (!IsHalf(result.type.dtype)) return run_wide({addresses, buffers.output, buffers.scratch});
    std::byte* copy = buffers.scratch + result.copy_at;
    PD_RETURN_IF_ERROR(run_wide({addresses, copy, buffers.scratch}));
    result.Convert(DType::kFloat32, copy, result.type.dtype, buffers.output);
    return absl::OkStatus();
  };
  return Kernel{.run = run, .memory = {scratch_bytes}, .calls_library = wide.calls_library};
}

}  // namespace predictd::cpu
