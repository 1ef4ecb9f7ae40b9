#include "core/frontends/mxnet/operator.h"

#include "absl/container/flat_hash_map.h"
#include "core/frontends/mxnet/operators/families.h"
#include "core/frontends/mxnet/stand_in.h"

namespace predictd::mxnet {

Value Call::Shaped(int slot, const Shape& expected) const {
  Value& input = inputs_[slot];
  if (IsShapeless(input)) {
    const Value shaped = StandIn(builder_, {input.dtype(), expected});
    if (builder_.ok()) input = shaped;
    return shaped;
  }
  const auto stretches = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (IsStretchable(slot) && std::ranges::equal(input.shape(), expected, stretches)) {
    const Value stretched = Broadcast(input, expected);
    if (builder_.ok()) input = stretched;
    return stretched;
  }
  if (input.shape() == expected) return input;
  return Fail("expected ", op_.slot(slot).name, " of shape ", expected, ", found ", input.shape());
}

void Call::StretchAlike(int first, std::optional<int> except) const {
  Shape longest;
  for (const Value input : inputs_.subspan(first)) {
    if (longest.empty()) longest = input.shape();
    for (int axis = 0; axis < longest.rank() && input.rank() == longest.rank(); ++axis) {
      if (longest[axis] == 1) longest[axis] = input.dim(axis);
    }
  }
  for (int slot = first; slot < inputs_.size(); ++slot) {
    Shape shape = inputs_[slot].shape();
    if (!IsStretchable(slot) || shape.rank() != longest.rank()) continue;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1 && axis != except) shape[axis] = longest[axis];
    }
    Shaped(slot, shape);
  }
}

std::vector<std::string_view> Operator::Names() const {
  std::vector<std::string_view> names = {name};
  for (size_t start = 0; start < aliases.size(); start += names.back().size() + 1) {
    names.push_back(aliases.substr(start, aliases.find(' ', start) - start));
  }
  return names;
}

std::vector<const Operator*> AllOperators() {
  std::vector<const Operator*> operators;
  for (const std::span<const Operator> family : {
           WindowOperators(),        ResizingOperators(),    SamplingOperators(),
           PatchOperators(),         RecurrentOperators(),   AttentionOperators(),
           BoxOperators(),           MultiBoxOperators(),    ProposalOperators(),
           RegionOperators(),        LossOperators(),        ProductOperators(),
           NormalizationOperators(), ActivationOperators(),  CreationOperators(),
           UnaryOperators(),         BinaryOperators(),      ReductionOperators(),
           ShapeOperators(),         SlicingOperators(),     JoiningOperators(),
           RearrangingOperators(),   IndexingOperators(),    SortingOperators(),
           SequenceOperators(),      LinalgOperators(),      ContractionOperators(),
           ImageOperators(),         ControlFlowOperators(),
       }) {
    for (const Operator& op : family) operators.push_back(&op);
  }
  return operators;
}

const Operator* FindOperator(std::string_view name) {
  using Index = absl::flat_hash_map<std::string_view, const Operator*>;
  // Never destroyed, since a model may be loading while the process exits.
  static const Index* const index = [] {
    auto* by_name = new Index;
    for (const Operator* op : AllOperators()) {
      for (const std::string_view each : op->Names()) by_name->emplace(each, op);
    }
    return by_name;
  }();
  auto found = index->find(name);
  // Every tensor is dense here, so the sparse namespace's spelling of an operator changes nothing.
  constexpr std::string_view kSparse = "_sparse_";
  if (found == index->end() && name.starts_with(kSparse)) {
    found = index->find(name.substr(kSparse.size()));
  }
  return found == index->end() ? nullptr : found->second;
}

}  // namespace predictd::mxnet
