#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/backends/cpu/kernel.h"
#include "core/backends/cpu/onednn.h"
#include "core/backends/cpu/threads.h"
#include "tests/core/backends/op_rows.h"
#include "tests/core/support/reference.h"
#include "tests/core/support/sketch.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

// Memory that starts as NaN, between guards that a kernel must leave alone.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(size_t bytes)
      : bytes_(bytes), memory_(Must(AllocateBytes(bytes + 2 * kGuard))) {
    std::fill_n(memory_.get(), bytes + 2 * kGuard, kPoison);
  }
  explicit GuardedBuffer(const Tensor& tensor) : GuardedBuffer(tensor.bytes().size()) {
    std::copy_n(tensor.bytes().data(), bytes_, data());
  }

  std::byte* data() const { return memory_.get() + kGuard; }
  bool IsIntact() const {
    return std::count(memory_.get(), data(), kPoison) == kGuard &&
           std::count(data() + bytes_, data() + bytes_ + kGuard, kPoison) == kGuard;
  }

 private:
  static constexpr int64_t kGuard = 4 * kAlignment;
  static constexpr std::byte kPoison{0xff};

  size_t bytes_;
  std::shared_ptr<std::byte> memory_;
};

Graph GraphOf(const OpRow& row) {
  GraphBuilder builder;
  std::vector<Value> inputs;
  inputs.reserve(row.inputs.size());
  for (const Tensor& input : row.inputs) {
    inputs.push_back(builder.Input(static_cast<int>(inputs.size()), input.type()));
  }
  const Value result = builder.Add(row.op, inputs);
  return Must(std::move(builder).Finish({&result, 1}));
}

void CheckKernel(const OpRow& row, const Graph& graph, const Tensor& expected, bool in_place) {
  cpu::SharedPrimitives primitives;
  const cpu::Kernel kernel =
      Must(cpu::MakeKernel({graph, graph.nodes.back(), nullptr, primitives}));
  if (in_place && kernel.memory.can_overwrite == MemoryNeeds::kNone) return;

  std::vector<GuardedBuffer> inputs(row.inputs.begin(), row.inputs.end());
  std::vector<const std::byte*> addresses(inputs.size());
  std::transform(inputs.begin(), inputs.end(), addresses.begin(),
                 std::mem_fn(&GuardedBuffer::data));
  const size_t bytes = expected.bytes().size();
  const GuardedBuffer output =
      in_place ? inputs[kernel.memory.can_overwrite] : GuardedBuffer(bytes);
  const GuardedBuffer scratch(kernel.memory.scratch_bytes);

  ASSERT_TRUE(IsOk(kernel.run({addresses, output.data(), scratch.data()})));
  EXPECT_TRUE(
      TensorsAgree(Must(Tensor::Copy(expected.type(), {output.data(), bytes})), expected, 1e-5));
  EXPECT_TRUE(output.IsIntact());
  EXPECT_TRUE(scratch.IsIntact());
}

TEST(CpuKernels, AgreeWithTheReferenceAndStayInTheirBuffers) {
  for (const OpRow& row : AllOpRows(cpu::NativeBlock())) {
    const Graph graph = GraphOf(row);
    SCOPED_TRACE(ToString(graph));
    const Tensor expected = RunReference(graph, row.inputs)[0];
    for (const int threads : {1, 3}) {
      const cpu::ThreadCountScope team(threads);
      CheckKernel(row, graph, expected, /*in_place=*/false);
      CheckKernel(row, graph, expected, /*in_place=*/true);
    }
  }
}

TEST(CpuKernels, EveryOpHasARow) {
  std::set<size_t> covered = {Op(ops::Input()).index(),   Op(ops::Constant()).index(),
                              Op(ops::Reshape()).index(), Op(ops::If()).index(),
                              Op(ops::Loop()).index(),    Op(ops::Result()).index()};
  for (const OpRow& row : AllOpRows(8)) covered.insert(row.op.index());
  EXPECT_EQ(covered.size(), std::variant_size_v<OpKinds>);
}

}  // namespace
}  // namespace predictd::test
