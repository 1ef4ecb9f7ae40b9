// Branches and loops, and the two operators that need no step. Counting and collecting are host
// steps, so an iteration runs one graph: that of the body.
#include <algorithm>
#include <limits>

#include "core/frontends/onnx/operators/families.h"
#include "core/frontends/onnx/script_operator.h"
#include "core/frontends/onnx/sequence.h"
#include "core/graph/arrays.h"
#include "core/tensor/convert.h"

namespace predictd::onnx {
namespace {

using flow::Attributes;
using flow::Call;
using flow::HostCall;

Slots Part(const Slots& slots, size_t first, size_t count = std::numeric_limits<size_t>::max()) {
  return {slots.begin() + first, slots.begin() + first + std::min(count, slots.size() - first)};
}

Slots Joined(Slots slots, const Slots& more) {
  slots.insert(slots.end(), more.begin(), more.end());
  return slots;
}

Tensor Int64(int64_t number) { return flow::IntScalar(number, DType::kInt64); }

// Of the index, the count if there is one, and the condition if there is one.
Data GoesOn(const HostCall& call) {
  bool goes_on = true;
  if (call.Has(1)) {
    PD_ASSIGN_OR_RETURN(const int64_t index, call.IntAt(0));
    const absl::StatusOr<int64_t> count = call.IntAt(1);
    PD_RETURN_IF_ERROR(WithContext(count.status(), "the trip count"));
    goes_on = index < *count;
  }
  if (call.Has(2)) {
    const absl::StatusOr<int64_t> condition = call.IntAt(2);
    PD_RETURN_IF_ERROR(WithContext(condition.status(), "the condition"));
    goes_on &= *condition != 0;
  }
  return Only(flow::IntScalar(goes_on, DType::kBool));
}

Data NextIndex(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(const int64_t index, call.IntAt(0));
  return Only(Int64(index + 1));
}

// What Loop, Scan and SequenceMap have in common.
struct Repetition {
  Slot count = kAbsent;
  Slots states;
  bool tests_first_state = false;  // Then the loop ends once that is false.
  size_t collected = 0;
};

// Gives the next states, and then a tensor for each collection.
using Iteration = std::function<absl::StatusOr<Slots>(Slot index, const Slots& states)>;

// Gives the last states, and then a sequence for each collection.
Slots Repeat(const Site& site, const Repetition& loop, const Iteration& iterate) {
  Slots first = Joined({site.script.Constant("", Int64(0))}, loop.states);
  const size_t first_collection = first.size();
  for (size_t i = 0; i < loop.collected; ++i) first.push_back(site.OnHost(ConstructSequence, {}));
  const auto test = [&](const Slots& states) {
    const Slot condition = loop.tests_first_state ? states[1] : kAbsent;
    return Slots{site.OnHost(GoesOn, {states[0], loop.count, condition})};
  };
  const auto body = [&](const Slots& states) -> absl::StatusOr<Slots> {
    PD_ASSIGN_OR_RETURN(Slots next, iterate(states[0], Part(states, 1, loop.states.size())));
    next.insert(next.begin(), site.OnHost(NextIndex, {states[0]}));
    for (size_t i = first_collection; i < next.size(); ++i) {
      next[i] = site.OnHost(InsertIntoSequence, {states[i], next[i]});
    }
    return next;
  };
  return Part(site.script.While(site.origin, first, test, body), 1);
}

// The type of one iteration's part of the node's output `output`, for when there is none. `part` is
// the body's output. A size that the file leaves open is 0.
TensorType DeclaredPart(const Site& site, size_t output, const Declaration& part) {
  TensorType type{.shape = part.shape.value_or(Shape())};
  for (int64_t& size : type.shape) size = std::max<int64_t>(size, 0);
  int64_t element_type = part.element_type;
  if (element_type == 0 && output < site.node.outputs.size()) {
    const auto whole = site.graph.declared.find(site.node.outputs[output]);
    if (whole != site.graph.declared.end()) element_type = whole->second.element_type;
  }
  type.dtype = DTypeFromNumber(element_type).value_or(DType::kFloat32);
  return type;
}

// Stacks a sequence. With a `length`, zeros fill the stack up to that.
Slot Stack(const Site& site, Slot sequence, const TensorType& if_empty, bool is_reversed = false,
           Slot length = kAbsent) {
  const auto stack = [=](const HostCall& call) -> Data {
    PD_ASSIGN_OR_RETURN(const auto collected, Sequence::Read(call, 0));
    PD_ASSIGN_OR_RETURN(const int64_t size, call.Has(1) ? call.IntAt(1) : collected->size());
    PD_RETURN_IF_ERROR(call.CheckRoom(static_cast<double>(size) * sizeof(void*)));
    std::vector<const Tensor*> parts;
    for (const Tensor& tensor : collected->tensors()) parts.push_back(&tensor);
    if (is_reversed) std::ranges::reverse(parts);
    const TensorType& entry = parts.empty() ? if_empty : parts[0]->type();
    parts.resize(size);
    absl::StatusOr<Tensor> stacked = call.Stack(parts, entry);
    PD_RETURN_IF_ERROR(WithContext(stacked.status(), "a scan output"));
    return Only(*std::move(stacked));
  };
  return site.OnHost(stack, {sequence, length});
}

// How many of the body's outputs are collected.
absl::StatusOr<size_t> CountCollected(const Body& body, size_t states) {
  const size_t outputs = body.graph->outputs.size();
  if (outputs >= states) return outputs - states;
  return Invalid("expected a body with at least ", states, " outputs, found ", outputs);
}

Writer If(Attributes& /*attributes*/) {
  return [](const Site& site) {
    return site.script.If(
        site.origin, site.inputs[0], [&] { return site.bodies[0].write({}); },
        [&] { return site.bodies[1].write({}); });
  };
}

// A body may declare its index and its condition as scalars, or as vectors of one.
Slot AsDeclared(const Site& site, Slot scalar, const Declaration& declared) {
  if (!declared.shape || declared.shape->empty()) return scalar;
  return site.Apply([](const Call& call) { return Reshape(call[0], {1}); }, {scalar});
}

// The body's condition counts even if the node has none to start with, as in ONNX Runtime.
absl::StatusOr<Slots> WriteLoop(const Site& site) {
  const Body& body = site.bodies[0];
  const std::vector<Declaration>& formal = body.graph->inputs;
  Repetition loop{.count = site.input(0), .states = {site.input(1)}, .tests_first_state = true};
  if (site.inputs.size() > 2) loop.states = Part(site.inputs, 1);
  if (formal.size() != loop.states.size() + 1) {
    return Invalid("expected a body with ", loop.states.size() + 1, " inputs, found ",
                   formal.size());
  }
  if (loop.states[0] == kAbsent) {
    const Slot always = site.script.Constant("", flow::IntScalar(1, DType::kBool));
    loop.states[0] = AsDeclared(site, always, formal[1]);
  }
  PD_ASSIGN_OR_RETURN(loop.collected, CountCollected(body, loop.states.size()));
  Slots results = Repeat(site, loop, [&](Slot index, const Slots& states) {
    return body.write(Joined({AsDeclared(site, index, formal[0])}, states));
  });
  for (size_t i = loop.states.size(); i < results.size(); ++i) {
    results[i] = Stack(site, results[i], DeclaredPart(site, i - 1, body.graph->outputs[i]));
  }
  return Part(results, 1);
}

// The size of axis 0, on which all inputs must agree.
Data CommonLength(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(const Tensor first, call.TensorAt(0));
  for (int slot = 0; slot < call.size(); ++slot) {
    PD_ASSIGN_OR_RETURN(const Tensor other, call.TensorAt(slot));
    if (other.shape().empty()) return Invalid("cannot scan the scalar ", other.type());
    if (other.shape()[0] != first.shape()[0]) {
      return Invalid("expected inputs of one length to scan, found ", first.shape()[0], " and ",
                     other.shape()[0]);
    }
  }
  return Only(Int64(first.shape()[0]));
}

// Entry `index` of axis 0. With a `length` it counts backward from there.
Slot Entry(const Site& site, Slot tensor, Slot index, Slot length = kAbsent) {
  const auto entry = [](const HostCall& call) -> Data {
    PD_ASSIGN_OR_RETURN(const Tensor whole, call.TensorAt(0));
    PD_ASSIGN_OR_RETURN(int64_t position, call.IntAt(1));
    if (call.Has(2)) {
      PD_ASSIGN_OR_RETURN(const int64_t size, call.IntAt(2));
      position = size - 1 - position;
    }
    return Only(EntryOf(whole, position));
  };
  return site.OnHost(entry, {tensor, index, length});
}

Slot MoveAxis(const Site& site, Slot tensor, int64_t from, int64_t to) {
  if (from == to) return tensor;
  const auto move = [=](const Call& call) { return arrays::MoveAxis(call[0], from, to); };
  return site.Apply(move, {tensor});
}

// Each list has an entry for every scanned input or output, or is empty for all zeros.
struct ScanOptions {
  int64_t scanned = 0;
  Shape input_axes;
  Shape input_directions;
  Shape output_axes;
  Shape output_directions;
};

// Fills in the lists, and gives the number of states.
absl::StatusOr<size_t> Complete(ScanOptions& options, const Slots& inputs, const Body& body) {
  if (std::ranges::count(inputs, kAbsent) > 0) return Invalid("an input is missing");
  if (options.scanned < 1 || options.scanned > std::ssize(inputs)) {
    return Invalid("attribute 'num_scan_inputs': expected 1 to ", inputs.size(), ", found ",
                   options.scanned);
  }
  const size_t states = inputs.size() - options.scanned;
  PD_ASSIGN_OR_RETURN(const size_t collected, CountCollected(body, states));
  const std::pair<Shape*, size_t> lists[] = {{&options.input_axes, options.scanned},
                                             {&options.input_directions, options.scanned},
                                             {&options.output_axes, collected},
                                             {&options.output_directions, collected}};
  for (const auto& [list, size] : lists) {
    if (list->empty()) list->resize(size);
    if (list->size() != size)
      return Invalid("expected ", size, " axes or directions, found ", *list);
  }
  return states;
}

// Runs the body over the first `length` entries of axis 0 of the inputs after the states.
Slots Sweep(const Site& site, const ScanOptions& options, const Slots& inputs, Slot length) {
  const size_t states = inputs.size() - options.scanned;
  const Repetition loop{
      .count = length, .states = Part(inputs, 0, states), .collected = options.output_axes.size()};
  return Repeat(site, loop, [&](Slot index, Slots arguments) {
    for (size_t i = 0; i < options.scanned; ++i) {
      const bool is_reversed = options.input_directions[i] != 0;
      arguments.push_back(Entry(site, inputs[states + i], index, is_reversed ? length : kAbsent));
    }
    return site.bodies[0].write(arguments);
  });
}

absl::StatusOr<Slots> WriteScan(const Site& site, ScanOptions options) {
  Slots inputs = site.inputs;
  PD_ASSIGN_OR_RETURN(const size_t states, Complete(options, inputs, site.bodies[0]));
  for (size_t i = states; i < inputs.size(); ++i) {
    inputs[i] = MoveAxis(site, inputs[i], options.input_axes[i - states], 0);
  }
  Slots results = Sweep(site, options, inputs, site.OnHost(CommonLength, Part(inputs, states)));
  for (size_t i = states; i < results.size(); ++i) {
    const TensorType part = DeclaredPart(site, i, site.bodies[0].graph->outputs[i]);
    const Slot stack = Stack(site, results[i], part, options.output_directions[i - states] != 0);
    results[i] = MoveAxis(site, stack, 0, options.output_axes[i - states]);
  }
  return results;
}

// Of one row's length, and the longest that there can be.
Data CheckedLength(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(const int64_t length, call.IntAt(0));
  PD_ASSIGN_OR_RETURN(const int64_t longest, call.IntAt(1));
  if (length >= 1 && length <= longest) return Only(Int64(length));
  return Invalid("sequence_lens: expected 1 to ", longest, ", found ", length);
}

// Operator set 8 has the batch along axis 0 of everything, and a length for each row.
absl::StatusOr<Slots> WriteBatchedScan(const Site& site, ScanOptions options) {
  const Slot lengths = site.input(0);
  const Slots inputs = site.inputs.empty() ? Slots() : Part(site.inputs, 1);
  const std::vector<Declaration>& parts = site.bodies[0].graph->outputs;
  PD_ASSIGN_OR_RETURN(const size_t states, Complete(options, inputs, site.bodies[0]));
  const Repetition rows{.count = site.OnHost(CommonLength, Joined(inputs, {lengths})),
                        .collected = parts.size()};
  Slots results = Repeat(site, rows, [&](Slot row, const Slots& /*states*/) {
    Slots of_row = inputs;
    for (Slot& input : of_row) input = Entry(site, input, row);
    const Slot longest = site.OnHost(CommonLength, Part(of_row, states));
    const Slot length = lengths == kAbsent
                            ? longest
                            : site.OnHost(CheckedLength, {Entry(site, lengths, row), longest});
    Slots swept = Sweep(site, options, of_row, length);
    for (size_t i = states; i < swept.size(); ++i) {
      swept[i] = Stack(site, swept[i], DeclaredPart(site, i, parts[i]), false, longest);
    }
    return swept;
  });
  for (size_t i = 0; i < results.size(); ++i) {
    TensorType part = DeclaredPart(site, i, parts[i]);
    if (i >= states) part.shape.insert(part.shape.begin(), 0);
    results[i] = Stack(site, results[i], part);
  }
  return results;
}

Writer Scan(Attributes& attributes) {
  ScanOptions options{.scanned = attributes.Int("num_scan_inputs")};
  const auto directions = [&](std::string_view name) {
    Shape list = attributes.OptionalInts(name).value_or(Shape());
    attributes.Require(std::ranges::all_of(list, [](int64_t way) { return way == 0 || way == 1; }),
                       "attribute ", Quoted(name), ": expected zeros and ones, found ", list);
    return list;
  };
  if (attributes.version() < 9) {
    options.input_directions = directions("directions");
    return [options](const Site& site) { return WriteBatchedScan(site, options); };
  }
  options.input_axes = attributes.OptionalInts("scan_input_axes").value_or(Shape());
  options.input_directions = directions("scan_input_directions");
  options.output_axes = attributes.OptionalInts("scan_output_axes").value_or(Shape());
  options.output_directions = directions("scan_output_directions");
  return [options](const Site& site) { return WriteScan(site, options); };
}

// Of SequenceMap's inputs: the length of the first, which the other sequences must have too.
Data MappedLength(const HostCall& call) {
  PD_ASSIGN_OR_RETURN(const auto first, Sequence::Read(call, 0));
  for (int slot = 1; slot < call.size(); ++slot) {
    if (std::holds_alternative<Tensor>(call[slot])) continue;
    PD_ASSIGN_OR_RETURN(const auto other, Sequence::Read(call, slot));
    if (other->size() != first->size()) {
      return Invalid("expected sequences of one length, found ", first->size(), " and ",
                     other->size());
    }
  }
  return Only(Int64(first->size()));
}

// Every iteration gets the whole of an input that is a tensor.
Data MappedEntry(const HostCall& call) {
  return std::holds_alternative<Tensor>(call[0]) ? Only(call[0]) : TensorOfSequence(call);
}

absl::StatusOr<Slots> WriteSequenceMap(const Site& site) {
  const Body& body = site.bodies[0];
  const Repetition loop{.count = site.OnHost(MappedLength, site.inputs),
                        .collected = body.graph->outputs.size()};
  return Repeat(site, loop, [&](Slot index, const Slots& /*states*/) {
    Slots arguments = site.inputs;
    for (Slot& argument : arguments) argument = site.OnHost(MappedEntry, {argument, index});
    return body.write(arguments);
  });
}

absl::StatusOr<Slots> WriteIdentity(const Site& site) { return site.inputs; }

template <absl::StatusOr<Slots> (*Write)(const Site&)>
Writer WithoutAttributes(Attributes& /*attributes*/) {
  return Write;
}

template <typename Number>
absl::StatusOr<Tensor> TensorOf(std::span<const Number> numbers, bool is_scalar) {
  constexpr bool kIsFloat = std::same_as<Number, double>;
  const Shape shape = is_scalar ? Shape() : Shape{std::ssize(numbers)};
  PD_ASSIGN_OR_RETURN(
      const Tensor wide,
      Tensor::Copy({kIsFloat ? DType::kFloat64 : DType::kInt64, shape}, std::as_bytes(numbers)));
  return Convert(wide, kIsFloat ? DType::kFloat32 : DType::kInt64);
}

Writer Constant(Attributes& attributes) {
  std::vector<absl::StatusOr<Tensor>> values;
  for (const char* name : {"value", "sparse_value"}) {
    if (const auto tensor = attributes.OptionalTensor(name)) values.emplace_back(*tensor);
  }
  if (const auto number = attributes.OptionalFloat("value_float")) {
    values.push_back(TensorOf<double>({&*number, 1}, true));
  }
  if (const auto number = attributes.OptionalInt("value_int")) {
    values.push_back(TensorOf<int64_t>({&*number, 1}, true));
  }
  if (const auto numbers = attributes.OptionalInts("value_ints")) {
    values.push_back(TensorOf<int64_t>(*numbers, false));
  }
  const std::vector<std::string> unread = attributes.Unread();
  const std::vector<double> floats = attributes.Floats("value_floats");
  for (const std::string& name : unread) {
    if (name == "value_floats") values.push_back(TensorOf<double>(floats, false));
    if (name.starts_with("value_string"))
      values.emplace_back(Unsupported("element type string is not supported"));
  }
  attributes.Require(values.size() == 1, "expected one value, found ", values.size());
  if (values.size() == 1) attributes.Fail(values[0].status());
  return [values](const Site& site) {
    const std::string name = site.node.outputs.empty() ? "" : site.node.outputs[0];
    return Slots{AddConstant(site.script, site.notes, name, *values[0])};
  };
}

constexpr ScriptOperator kOperators[] = {
    {.name = "Constant",
     .category = Category::kCreation,
     .summary = "Gives the tensor in its one attribute.",
     .configure = Constant,
     .gradient = GradientSupport::kZero,
     .runs_on_host = false},
    {.name = "Identity",
     .category = Category::kMiscellaneous,
     .summary = "Gives its input, which may also be a sequence or an optional.",
     .inputs = "input",
     .configure = WithoutAttributes<WriteIdentity>,
     .gradient = GradientSupport::kFull,
     .runs_on_host = false},
    {"If",
     Category::kControlFlow,
     "Runs one of two branches, and gives its outputs.",
     "condition",
     If,
     {"then_branch", "else_branch"}},
    {"Loop",
     Category::kControlFlow,
     "Runs a body up to a count of times while its condition holds, and stacks its scan outputs.",
     "count? condition? states...?",
     WithoutAttributes<WriteLoop>,
     {"body"}},
    {"Scan",
     Category::kControlFlow,
     "Runs a body on each slice of the scanned inputs, and stacks its scan outputs.",
     "inputs...?",
     Scan,
     {"body"}},
    {"SequenceMap",
     Category::kControlFlow,
     "Runs a body on each tensor of a sequence.",
     "sequence others...?",
     WithoutAttributes<WriteSequenceMap>,
     {"body"}},
};

}  // namespace

std::span<const ScriptOperator> ControlOperators() { return kOperators; }

Slot AddConstant(flow::ScriptBuilder& script, Notes& notes, std::string name, Tensor value) {
  std::optional<int64_t> integer;
  if (value.shape().elements() == 1 && !IsFloat(value.dtype())) {
    ConvertElements(value.dtype(), value.bytes().data(), DType::kInt64, &integer.emplace(), 1);
  }
  const Slot slot = script.Constant(std::move(name), std::move(value));
  if (integer) notes.integers[slot] = *integer;
  return slot;
}

}  // namespace predictd::onnx
