#include "core/frontends/mxnet/operators/geometry.h"

#include <algorithm>
#include <array>

namespace predictd::mxnet {

std::string_view Layout::name() const {
  constexpr std::array kFirst = {"NCW, NCHW or NCDHW", "NCW", "NCHW", "NCDHW"};
  constexpr std::array kLast = {"", "NWC", "NHWC", "NDHWC"};
  return (channels_last ? kLast : kFirst)[spatial_axes];
}

bool Layout::Fits(int rank) const {
  return spatial_axes == 0 ? rank >= 3 && rank <= 5 : rank == spatial_axes + 2;
}

Shape Layout::Arrange(int64_t batch, int64_t channels, Shape extent) const {
  extent.insert(channels_last ? extent.end() : extent.begin(), channels);
  extent.insert(extent.begin(), batch);
  return extent;
}

Value Layout::ToCore(Value x) const {
  if (!Fits(x.rank())) {
    return x.builder().Fail(Invalid("expected data in layout ", name(), ", found ", x.shape()));
  }
  if (!channels_last) return x;
  return Transpose(x, Layout().Arrange(0, x.rank() - 1, AxisRange(1, x.rank() - 1)));
}

Value Layout::FromCore(Value y) const {
  return channels_last ? Transpose(y, Arrange(0, 1, AxisRange(2, y.rank()))) : y;
}

Shape ReadKernel(Attributes& attributes) {
  const int axes = attributes.Tuple("kernel").rank();
  if (axes < 1 || axes > 3) {
    attributes.Fail(Invalid("attribute 'kernel': expected 1 to 3 sizes, found ", axes));
  }
  return attributes.PerAxis("kernel", std::clamp(axes, 1, 3), 1);
}

Layout ReadLayout(Attributes& attributes, int kernel_axes) {
  const std::string_view name =
      attributes.Choice("layout", {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"}, "");
  if (name.empty()) return {kernel_axes};
  const Layout layout{static_cast<int>(name.size()) - 2, name.ends_with('C')};
  if (kernel_axes != 0 && kernel_axes != layout.spatial_axes) {
    attributes.Fail(Invalid("layout ", name, " does not fit a kernel of ", kernel_axes, " sizes"));
  }
  return layout;
}

ops::Window ReadWindow(Attributes& attributes, int axes) {
  const Shape pad = attributes.PerAxis("pad", axes, 0);
  return {attributes.PerAxis("stride", axes, 1), Shape(axes, 1), pad, pad};
}

ops::Window ReadDilatedWindow(Attributes& attributes, int axes) {
  ops::Window window = ReadWindow(attributes, axes);
  window.dilation = attributes.PerAxis("dilate", axes, 1);
  return window;
}

Shape ReadExtent(Attributes& attributes, std::string_view key) {
  if (attributes.Tuple(key).empty()) {
    attributes.Fail(Invalid("attribute '", key, "': expected a height and a width, found none"));
  }
  return attributes.PerAxis(key, 2, 1);
}

Filters::Filters(Attributes& attributes, bool has_bias_by_default)
    : kernel(ReadKernel(attributes)),
      layout(ReadLayout(attributes, kernel.rank())),
      window(ReadDilatedWindow(attributes, kernel.rank())),
      count(attributes.Count("num_filter")),
      groups(attributes.Count("num_group", 1)),
      has_bias(!attributes.Bool("no_bias", !has_bias_by_default)) {
  if (count % groups != 0) {
    attributes.Fail(Invalid("num_group ", groups, " does not divide num_filter ", count));
  }
}

Value Filters::Weight(const Call& in, int slot, Value x) const {
  const int64_t per_group =
      layout.Fits(in[slot].rank()) ? layout.Channels(in[slot].shape()) : x.dim(1) / groups;
  const Value weight = layout.ToCore(in.Shaped(slot, layout.Arrange(count, per_group, kernel)));
  if (!in.builder().ok() || x.dim(1) == per_group * groups) return weight;
  return in.Fail("expected data with ", per_group * groups, " channels in layout ", layout.name(),
                 ", found ", x.dim(1));
}

Value Filters::Finish(const Call& in, int slot, Value y) const {
  return layout.FromCore(has_bias ? y + AlongAxis(in.Shaped(slot, {count}), y, 1) : y);
}

Shape Filters::Images(const PartialShape& weight) const {
  const bool is_known = IsComplete(weight) && layout.Fits(weight->rank()) && weight->front() > 0 &&
                        weight->front() % groups == 0;
  const int64_t channels = is_known ? layout.Channels(*weight) * groups : kOpen;
  return layout.Arrange(kOpen, channels, Shape(kernel.size(), kOpen));
}

std::function<PartialShape(PartialShapes)> Filters::OutputHint() const {
  const Shape shape = layout.Arrange(kOpen, count, Shape(kernel.size(), kOpen));
  return [shape](PartialShapes) { return PartialShape(shape); };
}

Value Fitted(Value x, std::string_view name, const Shape& expected) {
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kOpen || size == wanted; };
  if (std::ranges::equal(x.shape(), expected, fits)) return x;
  return x.builder().Fail(
      Invalid("expected ", name, " of shape ", expected, ", found ", x.shape()));
}

int64_t SizeOrOpen(const PartialShape& shape, int64_t axis) {
  const std::optional<int> found = FindAxis(shape, axis);
  return found ? (*shape)[*found] : kOpen;
}

decltype(ShapeHints::each_input) FixedInputs(std::vector<PartialShape> inputs) {
  return [inputs = std::move(inputs)](const PartialShape&, PartialShapes) { return inputs; };
}

ShapeHints FixedHints(PartialShape output, std::vector<PartialShape> inputs) {
  return {.output = [output = std::move(output)](PartialShapes) { return output; },
          .each_input = FixedInputs(std::move(inputs))};
}

ShapeHints ResizingHints(const Shape& extent) {
  const auto output = [extent](PartialShapes inputs) {
    return Layout().Arrange(SizeOrOpen(inputs[0], 0), SizeOrOpen(inputs[0], 1), extent);
  };
  const auto each_input = [rank = extent.size() + 2](const PartialShape& wanted,
                                                     PartialShapes inputs) {
    std::vector<PartialShape> shapes(inputs.size(), Shape(rank, kOpen));
    if (wanted && wanted->size() == rank) (*shapes[0])[1] = (*wanted)[1];
    return shapes;
  };
  return {.output = output, .each_input = each_input};
}

bool CanUnroll(GraphBuilder& builder, int64_t count, std::string_view steps) {
  constexpr int64_t kMaxSteps = 4096;
  if (count > kMaxSteps) {
    builder.Fail(Invalid("expected at most ", kMaxSteps, " ", steps, ", found ", count));
  }
  return builder.ok();
}

Value Numbers(GraphBuilder& builder, std::span<const double> numbers) {
  absl::StatusOr<Tensor> vector = Tensor::Allocate({DType::kFloat32, {std::ssize(numbers)}});
  if (!vector.ok()) return builder.Fail(vector.status());
  std::ranges::transform(numbers, vector->mutable_values<float>().begin(),
                         [](double number) { return static_cast<float>(number); });
  return builder.Literal(*vector);
}

Value Ramp(GraphBuilder& builder, int64_t count) {
  return Cast(Iota(builder, count), DType::kFloat32);
}

}  // namespace predictd::mxnet
