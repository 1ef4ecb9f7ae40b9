// Sequences and optionals. An optional that has a value is that value.
#include "core/frontends/onnx/sequence.h"

#include <algorithm>
#include <cstring>

#include "core/frontends/onnx/script_operator.h"
#include "core/graph/formulas.h"

namespace predictd::onnx {
namespace {

using flow::Attributes;
using flow::Call;
using flow::HostCall;

// What an entry takes beside its elements.
constexpr size_t kEntryBytes = sizeof(Tensor) + 2 * kAlignment;
// Each SequenceInsert copies the recipe.
constexpr size_t kMaxRecipeInputs = 256;

// Counts a negative index from `size`. `last` is the highest that is allowed.
absl::StatusOr<int64_t> Resolve(std::string_view what, int64_t index, int64_t size, int64_t last) {
  if (index < -size || index > last) {
    if (last < 0) return Invalid(what, " ", index, " is out of range: there is none");
    return Invalid(what, ": expected ", -size, " to ", last, ", found ", index);
  }
  return index < 0 ? index + size : index;
}

absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int rank) {
  return Resolve("axis", axis, rank, rank - 1);
}

// Input `slot`, which is `last` if it is absent.
absl::StatusOr<int64_t> PositionAt(const HostCall& call, int slot, int64_t size, int64_t last) {
  PD_ASSIGN_OR_RETURN(const int64_t position, call.Has(slot) ? call.IntAt(slot) : last);
  return Resolve("position", position, size, last);
}

template <typename T>
T OrFail(const Call& call, absl::StatusOr<T> result) {
  if (!result.ok()) call.Fail(result.status());
  return *std::move(result);
}

// The parts into which SplitToSequence cuts an axis.
class Cuts {
 public:
  // `sizes` has one size for all the parts if `is_scalar`, and otherwise one for each.
  static absl::StatusOr<Cuts> Make(int64_t length, const Shape& sizes, bool is_scalar) {
    Cuts cuts;
    cuts.length_ = length;
    if (is_scalar) {
      if (sizes[0] < 1) return Invalid("split: expected a positive size, found ", sizes[0]);
      cuts.step_ = std::min(sizes[0], std::max<int64_t>(length, 1));
      return cuts;
    }
    for (const int64_t size : sizes) {
      if (size < 0 || size > length - cuts.starts_.back()) break;
      cuts.starts_.push_back(cuts.starts_.back() + size);
    }
    if (cuts.count() == sizes.size() && cuts.starts_.back() == length) return cuts;
    return Invalid("split: expected sizes that add up to ", length, ", found ", sizes);
  }

  int64_t count() const { return step_ > 0 ? (length_ + step_ - 1) / step_ : starts_.rank() - 1; }
  int64_t start(int64_t part) const {
    return step_ > 0 ? std::min(part * step_, length_) : starts_[part];
  }
  int64_t size(int64_t part) const { return start(part + 1) - start(part); }

 private:
  int64_t length_ = 0;
  int64_t step_ = 0;
  Shape starts_{0};
};

Shape Without(Shape shape, int64_t axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

// Calls `copy(offset in the whole, offset in the part, bytes)` for each run of bytes of the `size`
// entries from `start` along `axis`.
template <typename Copy>
void ForEachRun(const TensorType& whole, int axis, int64_t start, int64_t size, Copy copy) {
  if (whole.shape.elements() == 0 || size == 0) return;
  const size_t entry = whole.shape.Product(axis + 1, whole.shape.rank()) * SizeOf(whole.dtype);
  const int64_t runs = whole.shape.Product(0, axis);
  for (int64_t run = 0; run < runs; ++run) {
    copy((run * whole.shape[axis] + start) * entry, run * size * entry, size * entry);
  }
}

Data Split(const HostCall& call, Splitting how) {
  PD_ASSIGN_OR_RETURN(const Tensor whole, call.TensorAt(0));
  PD_ASSIGN_OR_RETURN(const int axis, ResolveAxis(how.axis, whole.shape().rank()));
  PD_ASSIGN_OR_RETURN(const Shape sizes, call.Has(1) ? call.IntsAt(1) : Shape{1});
  const bool is_scalar = !call.Has(1) || call.TensorAt(1)->shape().empty();
  PD_ASSIGN_OR_RETURN(const Cuts cuts, Cuts::Make(whole.shape()[axis], sizes, is_scalar));
  PD_RETURN_IF_ERROR(
      call.CheckRoom(static_cast<double>(cuts.count()) * kEntryBytes + whole.type().bytes()));
  auto sequence = std::make_shared<Sequence>();
  for (int64_t index = 0; index < cuts.count(); ++index) {
    const Shape shape =
        how.keeps_axis ? whole.shape().With(axis, cuts.size(index)) : Without(whole.shape(), axis);
    PD_ASSIGN_OR_RETURN(Tensor part, Tensor::Allocate({whole.dtype(), shape}));
    ForEachRun(whole.type(), axis, cuts.start(index), cuts.size(index),
               [&](size_t from, size_t to, size_t bytes) {
                 std::memcpy(&part.mutable_bytes()[to], &whole.bytes()[from], bytes);
               });
    PD_RETURN_IF_ERROR(sequence->Insert(index, std::move(part)));
  }
  return Only(std::move(sequence));
}

// One of the tensors that `Split` would give.
Value PartOfSplit(const Call& call, Splitting how, int64_t position) {
  const Value whole = call[0];
  const int64_t axis = OrFail(call, ResolveAxis(how.axis, whole.rank()));
  const bool is_scalar = !call.Has(1) || call[1].rank() == 0;
  const Shape sizes = call.Has(1) ? call.KnownInts(call[1]) : Shape{1};
  const Cuts cuts = OrFail(call, Cuts::Make(whole.dim(axis), sizes, is_scalar));
  const int64_t index = OrFail(call, Resolve("position", position, cuts.count(), cuts.count() - 1));
  const Value part = Slice(whole, axis, cuts.start(index), cuts.size(index));
  return how.keeps_axis ? part : Reshape(part, Without(whole.shape(), axis));
}

// The shape of one tensor of ConcatFromSequence, as it is joined.
Shape PartShape(Shape shape, int64_t axis, bool adds_axis) {
  if (adds_axis) shape.insert(shape.begin() + std::min<int64_t>(axis, shape.rank()), 1);
  return shape;
}

Data Join(const HostCall& call, int64_t given_axis, bool adds_axis) {
  PD_ASSIGN_OR_RETURN(const auto sequence, Sequence::Read(call, 0));
  if (sequence->size() == 0) return Invalid("the sequence is empty");
  const Tensor& first = sequence->tensors().front();
  PD_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given_axis, first.shape().rank() + adds_axis));
  const Shape pattern = PartShape(first.shape(), axis, adds_axis).With(axis, 0);
  TensorType type{first.dtype(), pattern};
  for (const Tensor& part : sequence->tensors()) {
    const Shape shape = PartShape(part.shape(), axis, adds_axis);
    if (shape.rank() != pattern.rank() || shape.With(axis, 0) != pattern) {
      return Invalid("cannot join ", first.type(), " and ", part.type(), " along axis ", axis);
    }
    type.shape[axis] += shape[axis];
    PD_RETURN_IF_ERROR(Validate(type.shape));
  }
  PD_ASSIGN_OR_RETURN(Tensor whole, call.Zeros(type));
  int64_t start = 0;
  for (const Tensor& part : sequence->tensors()) {
    const int64_t size = adds_axis ? 1 : part.shape()[axis];
    ForEachRun(type, axis, start, size, [&](size_t to, size_t from, size_t bytes) {
      std::memcpy(&whole.mutable_bytes()[to], &part.bytes()[from], bytes);
    });
    start += size;
  }
  return Only(std::move(whole));
}

// As `Join`, of the call's inputs.
Value JoinInputs(const Call& call, int64_t given_axis, bool adds_axis) {
  std::vector<Value> parts = call.From(0);
  const int64_t axis = OrFail(call, ResolveAxis(given_axis, parts[0].rank() + adds_axis));
  if (adds_axis) {
    for (Value& part : parts) part = Reshape(part, PartShape(part.shape(), axis, true));
  }
  return Concat(parts, axis);
}

Data Erase(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(auto sequence, Sequence::Own(call, 0));
  PD_ASSIGN_OR_RETURN(const int64_t position,
                      PositionAt(call, 1, sequence->size(), sequence->size() - 1));
  sequence->Erase(position);
  return Only(std::move(sequence));
}

Data Length(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(const auto sequence, Sequence::Read(call, 0));
  return Only(flow::IntScalar(sequence->size(), DType::kInt64));
}

struct EmptyOptional final : flow::Object {
  std::string kind() const override { return "an empty optional"; }
  size_t bytes() const override { return 0; }
};

bool HasValue(const HostCall& call) {
  if (!call.Has(0)) return false;
  const auto* object = std::get_if<std::shared_ptr<flow::Object>>(&call[0]);
  return object == nullptr || dynamic_cast<const EmptyOptional*>(object->get()) == nullptr;
}

Data HasElement(const HostCall& call) {
  return Only(flow::IntScalar(HasValue(call), DType::kBool));
}

Data GetElement(const HostCall& call) {
  if (!HasValue(call)) return Invalid("the optional is empty");
  return Only(call[0]);
}

template <Data (*Step)(const HostCall&)>
Writer OnHost(Attributes& /*attributes*/) {
  return [](const Site& site) { return Slots{site.OnHost(Step, site.inputs)}; };
}

const Recipe* RecipeOf(const Site& site) {
  const auto found = site.notes.recipes.find(site.inputs[0]);
  return found == site.notes.recipes.end() ? nullptr : &found->second;
}

Writer SequenceConstruct(Attributes& /*attributes*/) {
  return [](const Site& site) {
    const Slot sequence = site.OnHost(ConstructSequence, site.inputs);
    if (std::ranges::count(site.inputs, kAbsent) == 0) site.notes.recipes[sequence] = {site.inputs};
    return Slots{sequence};
  };
}

Writer SequenceEmpty(Attributes& attributes) {
  attributes.Ignore("dtype");
  return SequenceConstruct(attributes);
}

Writer SequenceInsert(Attributes& /*attributes*/) {
  return [](const Site& site) {
    const Slot sequence = site.OnHost(InsertIntoSequence, site.inputs);
    const Recipe* recipe = RecipeOf(site);
    if (recipe != nullptr && !recipe->splitting && site.input(2) == kAbsent &&
        recipe->inputs.size() < kMaxRecipeInputs) {
      Recipe longer = *recipe;
      longer.inputs.push_back(site.inputs[1]);
      site.notes.recipes[sequence] = std::move(longer);
    }
    return Slots{sequence};
  };
}

Writer SequenceAt(Attributes& /*attributes*/) {
  return [](const Site& site) -> Slots {
    const Recipe* recipe = RecipeOf(site);
    const auto known = site.notes.integers.find(site.inputs[1]);
    if (recipe != nullptr && known != site.notes.integers.end()) {
      const int64_t position = known->second;
      if (recipe->splitting) {
        const Splitting how = *recipe->splitting;
        const auto part = [=](const Call& call) { return PartOfSplit(call, how, position); };
        return {site.Apply(part, recipe->inputs)};
      }
      const int64_t size = std::ssize(recipe->inputs);
      const absl::StatusOr<int64_t> index = Resolve("position", position, size, size - 1);
      if (index.ok()) return {recipe->inputs[*index]};
    }
    return {site.OnHost(TensorOfSequence, site.inputs)};
  };
}

Writer SplitToSequence(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  const bool keeps_axis = attributes.Bool("keepdims", true);
  return [=](const Site& site) {
    const Splitting how{axis, keeps_axis || site.input(1) != kAbsent};
    const Slot sequence =
        site.OnHost([how](const HostCall& call) { return Split(call, how); }, site.inputs);
    site.notes.recipes[sequence] = {site.inputs, how};
    return Slots{sequence};
  };
}

Writer ConcatFromSequence(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis");
  const bool adds_axis = attributes.Bool("new_axis", false);
  return [=](const Site& site) -> Slots {
    const Recipe* recipe = RecipeOf(site);
    if (recipe != nullptr && !recipe->splitting && !recipe->inputs.empty()) {
      const auto join = [=](const Call& call) { return JoinInputs(call, axis, adds_axis); };
      return {site.Apply(join, recipe->inputs)};
    }
    const auto join = [=](const HostCall& call) { return Join(call, axis, adds_axis); };
    return {site.OnHost(join, site.inputs)};
  };
}

Writer Optional(Attributes& attributes) {
  attributes.Ignore("type");
  return [](const Site& site) -> Slots {
    if (site.input(0) != kAbsent) return {site.input(0)};
    return {
        site.OnHost([](const HostCall&) { return Only(std::make_shared<EmptyOptional>()); }, {})};
  };
}

constexpr ScriptOperator kOperators[] = {
    {"ConcatFromSequence", Category::kList, "Joins or stacks the tensors of a sequence.",
     "sequence", ConcatFromSequence},
    {"Optional", Category::kList, "Makes an optional, which is empty if there is no input.",
     "input?", Optional},
    {"OptionalGetElement", Category::kList, "Gives the value of an optional, which must have one.",
     "input", OnHost<GetElement>},
    {"OptionalHasElement", Category::kList, "Tells whether an optional has a value.", "input?",
     OnHost<HasElement>},
    {"SequenceAt", Category::kList, "Gives the tensor at a position in a sequence.",
     "sequence position", SequenceAt},
    {"SequenceConstruct", Category::kList, "Makes a sequence of its inputs.", "tensors...",
     SequenceConstruct},
    {"SequenceEmpty", Category::kList, "Makes a sequence with no tensors.", "", SequenceEmpty},
    {"SequenceErase", Category::kList, "Removes a tensor from a sequence, by default the last.",
     "sequence position?", OnHost<Erase>},
    {"SequenceInsert", Category::kList, "Adds a tensor to a sequence, by default at its end.",
     "sequence tensor position?", SequenceInsert},
    {"SequenceLength", Category::kList, "Counts the tensors of a sequence.", "sequence",
     OnHost<Length>},
    {"SplitToSequence", Category::kList, "Cuts a tensor along an axis into a sequence.",
     "input split?", SplitToSequence},
};

}  // namespace

absl::StatusOr<std::shared_ptr<Sequence>> Sequence::Read(const HostCall& call, int slot) {
  return call.Take<Sequence>(slot, "a sequence");
}

absl::StatusOr<std::shared_ptr<Sequence>> Sequence::Own(const HostCall& call, int slot) {
  PD_ASSIGN_OR_RETURN(auto sequence, Read(call, slot));
  if (sequence.use_count() == 1) return sequence;
  return std::make_shared<Sequence>(*sequence);
}

absl::Status Sequence::Insert(int64_t position, Tensor tensor) {
  if (!tensors_.empty() && tensor.dtype() != tensors_[0].dtype()) {
    return Invalid("expected a tensor of ", tensors_[0].dtype(), " like the rest, found ",
                   tensor.type());
  }
  bytes_ += kEntryBytes + tensor.type().bytes();
  tensors_.insert(tensors_.begin() + position, std::move(tensor));
  return absl::OkStatus();
}

void Sequence::Erase(int64_t position) {
  bytes_ -= kEntryBytes + tensors_[position].type().bytes();
  tensors_.erase(tensors_.begin() + position);
}

Data ConstructSequence(const HostCall& call) {
  auto sequence = std::make_shared<Sequence>();
  for (int slot = 0; slot < call.size(); ++slot) {
    PD_ASSIGN_OR_RETURN(Tensor tensor, call.TensorAt(slot));
    PD_RETURN_IF_ERROR(sequence->Insert(slot, std::move(tensor)));
  }
  return Only(std::move(sequence));
}

Data InsertIntoSequence(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(auto sequence, Sequence::Own(call, 0));
  PD_ASSIGN_OR_RETURN(Tensor tensor, call.TensorAt(1));
  PD_ASSIGN_OR_RETURN(const int64_t position,
                      PositionAt(call, 2, sequence->size(), sequence->size()));
  PD_RETURN_IF_ERROR(sequence->Insert(position, std::move(tensor)));
  return Only(std::move(sequence));
}

Data TensorOfSequence(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(const auto sequence, Sequence::Read(call, 0));
  PD_ASSIGN_OR_RETURN(const int64_t position,
                      PositionAt(call, 1, sequence->size(), sequence->size() - 1));
  return Only(sequence->tensors()[position]);
}

std::span<const ScriptOperator> SequenceOperators() { return kOperators; }

}  // namespace predictd::onnx
