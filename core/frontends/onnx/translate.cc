#include "core/frontends/onnx/translate.h"

#include <algorithm>

#include "core/frontends/onnx/meaning.h"
#include "core/graph/formulas.h"

namespace predictd::onnx {
namespace {

// Functions that call each other twice double at every level, so a small file could fill the
// memory.
constexpr size_t kMaxInlinedBytes = size_t{256} << 20;
constexpr size_t kNodeBytes = 512;
constexpr size_t kNameBytes = 32;
constexpr int kMaxCallDepth = 64;

struct Scope;

// An attribute's value, and where it was written: a body reads the tensors of that scope.
struct Argument {
  const Attribute* attribute;
  const Scope* scope;
};
using Arguments = std::map<std::string_view, Argument>;

// One call of a function.
struct Frame {
  const FileNode& call;
  const Function& function;
  Arguments arguments;
  const Frame* caller;
};

// The tensors that one graph defines, each time that it is written.
struct Scope {
  const FileGraph& graph;
  const OperatorSets& operator_sets;
  const Scope* outer = nullptr;  // Null for the model's graph, and for a function's.
  const Frame* frame = nullptr;
  absl::flat_hash_map<std::string_view, Slot> slots;

  absl::StatusOr<Slot> Find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->slots.find(name);
      if (found != scope->slots.end()) return found->second;
    }
    return Invalid("nothing defines the tensor ", Quoted(name));
  }
};

// A node within a function goes by the name of the call that the model's graph makes.
flow::Origin OriginOf(const FileNode& node, const Frame* frame) {
  if (frame == nullptr) return {node.name, ToString(node.op)};
  const std::string op = Text(node.op, " ", Quoted(node.name), " in ", frame->call.op);
  while (frame->caller != nullptr) frame = frame->caller;
  return {frame->call.name, op};
}

// A reference to an attribute that the call leaves out is left out too.
absl::StatusOr<Arguments> ArgumentsOf(const FileNode& node, const Scope& scope) {
  Arguments arguments;
  for (const Attribute& attribute : node.attributes) {
    Argument argument{&attribute, &scope};
    if (!attribute.reference.empty()) {
      if (scope.frame == nullptr) {
        return Invalid("attribute ", Quoted(attribute.name), " is a reference, outside a function");
      }
      const auto found = scope.frame->arguments.find(attribute.reference);
      if (found == scope.frame->arguments.end()) continue;
      argument = found->second;
    }
    if (!arguments.emplace(attribute.name, argument).second) {
      return Invalid("attribute ", Quoted(attribute.name), " is given twice");
    }
  }
  return arguments;
}

// Roughly what a formula may keep of it.
size_t BytesOf(const Attribute& attribute) {
  const auto bytes = []<typename T>(const T& value) -> size_t {
    if constexpr (std::same_as<T, std::vector<std::string>>) {
      size_t total = 0;
      for (const std::string& text : value) total += kNameBytes + text.size();
      return total;
    } else if constexpr (requires { value.size(); }) {
      return value.size() * sizeof(value[0]);
    }
    return 0;
  };
  return kNameBytes + attribute.name.size() + std::visit(bytes, attribute.value);
}

// A request must have the declared rank and sizes, since an exporter may have built them into the
// graph. Axis 0 is left free, so that a model that was saved for one row can be batched.
flow::Formula CheckShape(const Shape& declared) {
  return [declared](const flow::Call& call) {
    const Value x = call[0];
    if (declared.empty() && x.shape() == Shape{1}) return Reshape(x, {});
    bool fits = x.rank() == declared.rank();
    for (int axis = 1; fits && axis < declared.rank(); ++axis) {
      fits = declared[axis] < 0 || declared[axis] == x.dim(axis);
    }
    call.Require(fits, "expected the shape ", declared, ", found ", x.shape());
    return x;
  };
}

class Translator {
 public:
  Translator(const Document& document, TensorReader& tensors)
      : document_(document), tensors_(tensors) {}

  absl::StatusOr<flow::Script> Run() &&;

 private:
  // Gives the graph's outputs. Its inputs are in the scope already.
  absl::StatusOr<Slots> WriteGraph(Scope& scope);
  absl::StatusOr<Slots> WriteBody(const Argument& body, const Slots& inputs);
  absl::Status WriteNode(const FileNode& node, const flow::Origin& origin, Scope& scope);
  absl::StatusOr<Slots> WritePlain(const flow::Operator& row, const Site& site,
                                   const Arguments& arguments, const Scope& scope);
  absl::StatusOr<Slots> WriteScripted(const ScriptOperator& row, Site& site, Arguments arguments,
                                      const Scope& scope);
  absl::StatusOr<Slots> WriteCall(Frame frame, const Slots& inputs);
  flow::AttributeMap ValuesOf(const Arguments& arguments);
  // Counts what is written while a function is inlined.
  absl::Status Spend(size_t bytes);

  const Document& document_;
  TensorReader& tensors_;
  flow::ScriptBuilder script_;
  Notes notes_;
  int call_depth_ = 0;
  size_t inlined_bytes_ = 0;
};

absl::Status CheckInputs(const flow::Operator& row, const Slots& inputs) {
  std::vector<bool> is_present;
  for (const Slot input : inputs) is_present.push_back(input != kAbsent);
  return row.CheckInputs(is_present);
}

absl::StatusOr<flow::Script> Translator::Run() && {
  Scope scope{document_.graph, document_.operator_sets};
  for (const Declaration& input : document_.graph.inputs) {
    Slot slot = script_.Input(input.name);
    if (input.shape)
      slot = script_.Apply({input.name, "input"}, CheckShape(*input.shape), {slot}, 1)[0];
    scope.slots[input.name] = slot;
  }
  PD_ASSIGN_OR_RETURN(const Slots outputs, WriteGraph(scope));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != kAbsent) continue;
    return Invalid("the output ", Quoted(document_.graph.outputs[i].name), " has no value");
  }
  for (const auto& [name, slot] : scope.slots) script_.Name(std::string(name), slot);
  return std::move(script_).Finish();
}

absl::StatusOr<Slots> Translator::WriteGraph(Scope& scope) {
  for (const StoredTensor& initializer : scope.graph.initializers) {
    const std::string& name = initializer.values.name;
    PD_RETURN_IF_ERROR(Spend(kNodeBytes + name.size()));
    absl::StatusOr<Tensor> tensor = tensors_.Read(initializer);
    PD_RETURN_IF_ERROR(WithContext(tensor.status(), Text("initializer ", Quoted(name))));
    scope.slots[name] = AddConstant(script_, notes_, name, *std::move(tensor));
  }
  for (const FileNode& node : scope.graph.nodes) {
    const flow::Origin origin = OriginOf(node, scope.frame);
    const absl::Status written = WriteNode(node, origin, scope);
    // The first to know of an error names its node, and the script keeps that account.
    if (!written.ok()) script_.Fail(WithContext(written, ToString(origin)));
    PD_RETURN_IF_ERROR(script_.status());
  }
  Slots outputs;
  for (const Declaration& output : scope.graph.outputs) {
    PD_RETURN_IF_ERROR(Spend(kNameBytes + output.name.size()));
    PD_ASSIGN_OR_RETURN(outputs.emplace_back(), scope.Find(output.name));
  }
  return outputs;
}

absl::StatusOr<Slots> Translator::WriteBody(const Argument& body, const Slots& inputs) {
  const FileGraph& graph = *body.attribute->graph();
  if (graph.inputs.size() != inputs.size()) {
    return Invalid("attribute ", Quoted(body.attribute->name), ": expected a graph with ",
                   inputs.size(), " inputs, found ", graph.inputs.size());
  }
  Scope scope{graph, body.scope->operator_sets, body.scope, body.scope->frame};
  for (size_t i = 0; i < inputs.size(); ++i) scope.slots[graph.inputs[i].name] = inputs[i];
  return WriteGraph(scope);
}

absl::Status Translator::WriteNode(const FileNode& node, const flow::Origin& origin, Scope& scope) {
  PD_ASSIGN_OR_RETURN(Arguments arguments, ArgumentsOf(node, scope));
  size_t bytes = kNodeBytes + origin.name.size() + origin.op.size();
  for (const auto& [name, argument] : arguments) bytes += BytesOf(*argument.attribute);
  for (const std::string& name : node.inputs) bytes += kNameBytes + name.size();
  for (const std::string& name : node.outputs) bytes += kNameBytes + name.size();
  PD_RETURN_IF_ERROR(Spend(bytes));

  Site site{script_, notes_, scope.graph, node, origin};
  for (const std::string& name : node.inputs) {
    PD_ASSIGN_OR_RETURN(site.inputs.emplace_back(), name.empty() ? kAbsent : scope.Find(name));
  }
  while (!site.inputs.empty() && site.inputs.back() == kAbsent) site.inputs.pop_back();

  const Meaning meaning = FindMeaning(document_, node.op);
  absl::StatusOr<Slots> results;
  if (meaning.plain != nullptr) {
    results = WritePlain(*meaning.plain, site, arguments, scope);
  } else if (meaning.scripted != nullptr) {
    results = WriteScripted(*meaning.scripted, site, std::move(arguments), scope);
  } else {
    results = WriteCall({node, *meaning.function, std::move(arguments), scope.frame}, site.inputs);
  }
  PD_RETURN_IF_ERROR(results.status());
  const int count = node.output_count();
  if (count > results->size()) {
    return Invalid("expected at most ", results->size(), " outputs, found ", count);
  }
  for (int i = 0; i < count; ++i) {
    if (!node.outputs[i].empty()) scope.slots[node.outputs[i]] = (*results)[i];
  }
  return absl::OkStatus();
}

absl::StatusOr<Slots> Translator::WritePlain(const flow::Operator& row, const Site& site,
                                             const Arguments& arguments, const Scope& scope) {
  PD_ASSIGN_OR_RETURN(const int version, VersionOf(scope.operator_sets, site.node.op.domain));
  const flow::AttributeMap values = ValuesOf(arguments);
  flow::Attributes attributes(values, version, site.node.output_count());
  flow::Formula formula = row.configure(attributes);
  PD_RETURN_IF_ERROR(CheckRead(attributes));
  PD_RETURN_IF_ERROR(CheckInputs(row, site.inputs));
  return script_.Apply(site.origin, std::move(formula), site.inputs, attributes.output_count());
}

absl::StatusOr<Slots> Translator::WriteScripted(const ScriptOperator& row, Site& site,
                                                Arguments arguments, const Scope& scope) {
  PD_ASSIGN_OR_RETURN(const int version, VersionOf(scope.operator_sets, site.node.op.domain));
  for (const std::string_view name : row.graphs) {
    if (name.empty()) continue;
    const auto found = arguments.extract(name);
    if (found.empty() || found.mapped().attribute->graph() == nullptr) {
      return Invalid("attribute ", Quoted(name), " is missing, or is not a graph");
    }
    const Argument body = found.mapped();
    site.bodies.push_back({body.attribute->graph(),
                           [this, body](const Slots& inputs) { return WriteBody(body, inputs); }});
  }
  const flow::AttributeMap values = ValuesOf(arguments);
  flow::Attributes attributes(values, version, site.node.output_count());
  const Writer write = row.configure(attributes);
  PD_RETURN_IF_ERROR(CheckRead(attributes));
  PD_RETURN_IF_ERROR(CheckInputs(PlainRow(row), site.inputs));
  return write(site);
}

absl::StatusOr<Slots> Translator::WriteCall(Frame frame, const Slots& inputs) {
  const Function& function = frame.function;
  for (const Frame* caller = frame.caller; caller != nullptr; caller = caller->caller) {
    if (&caller->function == &function) return Invalid("the function calls itself");
  }
  if (call_depth_ == kMaxCallDepth) {
    return Invalid("functions call each other more than ", kMaxCallDepth, " deep");
  }
  const std::vector<Declaration>& formal = function.body.inputs;
  if (inputs.size() > formal.size()) {
    return Invalid("expected at most ", formal.size(), " inputs, found ", inputs.size());
  }
  // One that imports no version has the model's.
  const bool imports = function.operator_sets.contains("");
  Scope scope{function.body, imports ? function.operator_sets : document_.operator_sets, nullptr,
              &frame};
  size_t bytes = 0;
  for (const Attribute& fallback : function.defaults) {
    frame.arguments.emplace(fallback.name, Argument{&fallback, &scope});
    bytes += kNameBytes + fallback.name.size();
  }
  for (size_t i = 0; i < formal.size(); ++i) {
    scope.slots[formal[i].name] = i < inputs.size() ? inputs[i] : kAbsent;
    bytes += kNameBytes + formal[i].name.size();
  }
  ++call_depth_;
  const absl::Status spent = Spend(bytes);
  absl::StatusOr<Slots> results = spent.ok() ? WriteGraph(scope) : spent;
  --call_depth_;
  return results;
}

flow::AttributeMap Translator::ValuesOf(const Arguments& arguments) {
  flow::AttributeMap values;
  for (const auto& [name, argument] : arguments) {
    const StoredTensor* stored = argument.attribute->tensor();
    if (stored == nullptr) {
      values.emplace(name, PlainValue(*argument.attribute));
    } else if (absl::StatusOr<Tensor> tensor = tensors_.Read(*stored); tensor.ok()) {
      values.emplace(name, *std::move(tensor));
    } else {
      values.emplace(name, tensor.status());
    }
  }
  return values;
}

absl::Status Translator::Spend(size_t bytes) {
  if (call_depth_ > 0) inlined_bytes_ += bytes;
  if (inlined_bytes_ <= kMaxInlinedBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Text("written out, the model's functions take more than the ",
                                           "limit of ", ByteSize(kMaxInlinedBytes)));
}

}  // namespace

absl::StatusOr<flow::Script> Translate(const Document& document, TensorReader& tensors) {
  return Translator(document, tensors).Run();
}

}  // namespace predictd::onnx
