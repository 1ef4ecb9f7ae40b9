#include "core/flow/call.h"

#include "core/tensor/convert.h"

namespace predictd::flow {
namespace {

template <typename List>
List ElementsAs(const Call& call, Value value, DType dtype) {
  // These are sizes, at most one for each output. They are widened outside every limit on memory.
  constexpr int64_t kMaxElements = 1 << 21;
  call.Require(value.shape().elements() <= kMaxElements, "expected at most ", kMaxElements,
               " sizes, found ", value.type());
  const absl::StatusOr<Tensor> converted = Convert(call.Known(value), dtype);
  if (!converted.ok()) call.Fail(converted.status());
  const auto elements = converted->values<typename List::value_type>();
  return List(elements.begin(), elements.end());
}

void RequireOneElement(const Call& call, Value value) {
  call.Require(value.shape().elements() == 1, "expected one number, found ", value.type());
}

}  // namespace

Value Call::operator[](int slot) const {
  Require(Has(slot), "input ", slot, " is missing");
  return *inputs_[slot];
}

std::vector<Value> Call::From(int first) const {
  std::vector<Value> values;
  for (int slot = first; slot < size(); ++slot) values.push_back((*this)[slot]);
  return values;
}

Tensor Call::Known(Value value) const {
  std::optional<Tensor> elements = builder_.ok() ? elements_.Find(value) : std::nullopt;
  if (!elements) throw Abandoned();
  return *std::move(elements);
}

Shape Call::KnownInts(Value value) const { return ElementsAs<Shape>(*this, value, DType::kInt64); }

std::vector<double> Call::KnownFloats(Value value) const {
  return ElementsAs<std::vector<double>>(*this, value, DType::kFloat64);
}

int64_t Call::KnownInt(Value value) const {
  RequireOneElement(*this, value);
  return KnownInts(value)[0];
}

double Call::KnownFloat(Value value) const {
  RequireOneElement(*this, value);
  return KnownFloats(value)[0];
}

void Call::Fail(absl::Status error) const {
  builder_.Fail(std::move(error));
  throw Abandoned();
}

}  // namespace predictd::flow
