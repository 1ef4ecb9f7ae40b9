// NumPy's products: dot, matmul, tensordot and einsum.
#include "core/graph/contractions.h"

#include <algorithm>

#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

Layer TensorDotOverAxes(Attributes& attributes) {
  const Shape a_axes = attributes.Tuple("a_axes_summed");
  const Shape b_axes = attributes.Tuple("b_axes_summed");
  return {.lower = [=](const Call& in) { return TensorDot(in[0], in[1], a_axes, b_axes); }};
}

Layer TensorDotOverCount(Attributes& attributes) {
  const int count = static_cast<int>(attributes.Int("axes"));
  if (count < 0 || count > kMaxRank) attributes.Fail(Invalid("cannot sum over ", count, " axes"));
  return {.lower = [=](const Call& in) {
    return TensorDot(in[0], in[1], AxisRange(-count, 0), AxisRange(0, count));
  }};
}

Layer Dot(Attributes& /*none*/) {
  return {.lower = [](const Call& in) {
    if (in[0].rank() == 0 || in[1].rank() == 0) return in[0] * in[1];
    return TensorDot(in[0], in[1], {-1}, {std::max(in[1].rank() - 2, 0)});
  }};
}

Layer NumpyMatMul(Attributes& /*none*/) {
  return {.lower = [](const Call& in) { return MatrixProduct(in[0], in[1]); }};
}

Layer EinsumLayer(Attributes& attributes) {
  attributes.Ignore({"optimize"});
  const int64_t count = attributes.Count("num_args");
  const std::string_view text = attributes.Raw("subscripts");
  const std::optional<Einsum> equation = Einsum::Parse(text);
  if (!equation || equation->operand_count() != count) {
    attributes.Fail(Invalid("expected subscripts for ", count, " operands, such as 'ij,jk->ik', ",
                            "found ", Quoted(text)));
    return {.input_count = count};
  }
  const auto lower = [equation = *equation](const Call& in) {
    std::vector<Value> operands;
    operands.reserve(equation.operand_count());
    for (int slot = 0; slot < equation.operand_count(); ++slot) operands.push_back(in[slot]);
    return equation(operands);
  };
  return {.lower = lower, .input_count = count};
}

constexpr Slot kAB[] = {{"a"}, {"b"}};
constexpr std::string_view kOut[] = {"out"};

using enum Category;

constexpr Operator kRows[] = {
    {"_np_dot", "", kLinearAlgebra, "Contracts a's last axis with b's last but one.", kAB, Dot},
    {"_npi_matmul", "", kLinearAlgebra, "Multiplies stacks of matrices, broadcast.", kAB,
     NumpyMatMul, kOut},
    {"_npi_tensordot", "", kLinearAlgebra, "Contracts chosen pairs of axes.", kAB,
     TensorDotOverAxes},
    {"_npi_tensordot_int_axes", "", kLinearAlgebra, "Contracts a's last axes with b's first.", kAB,
     TensorDotOverCount},
    {"_npi_einsum", "", kLinearAlgebra, "Sums products as Einstein's notation says.", kData,
     EinsumLayer},
};

}  // namespace

std::span<const Operator> ContractionOperators() { return kRows; }

}  // namespace predictd::mxnet
