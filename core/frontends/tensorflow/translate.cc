#include "core/frontends/tensorflow/translate.h"

#include <algorithm>

#include "core/frontends/tensorflow/nodes.h"
#include "core/frontends/tensorflow/write_order.h"

namespace predictd::tensorflow {
namespace {

// Functions that call each other twice double at every level, and need not add a step in doing so.
constexpr int64_t kMaxWork = int64_t{1} << 22;

// What all the scopes of one model share.
struct Context {
  Writer& writer;
  NodeWriter nodes;
  int64_t work = 0;  // Nodes and their inputs, so far.
};

// Writes the main graph, or one call of a function.
class Scope {
 public:
  Scope(Context& context, const Wiring& wiring, const Schedule& schedule)
      : context_(context),
        writer_(context.writer),
        wiring_(wiring),
        schedule_(schedule),
        outputs_(wiring.vertices.size()),
        stands_for_write_(FollowersOfLooseWrites(wiring)) {}

  void Give(int vertex, Slot slot) { outputs_[vertex] = {{slot}}; }
  // Gives the function's results.
  Slots Write();
  std::vector<Outputs> TakeOutputs() && { return std::move(outputs_); }

 private:
  Slot Read(Edge edge);
  Slots ReadAll(const std::vector<Edge>& edges);
  Slots Awaited(const Vertex& vertex, int frame);
  Slots After(const Vertex& vertex, Slots values, const Slots& awaited);
  void Refuse(int vertex, const absl::Status& reason, const Slots& inputs);

  void WriteRuns(const std::vector<Run>& runs);
  void WriteItems(const Run& run);
  void WriteGuarded(const Run& run);
  void WriteVertex(int number);
  void WriteLoop(int number);
  void WriteExit(const Frame& loop, int exit, const std::map<Slot, Slot>& last_values, Slot start);
  Slots WriteMerge(int number, const Slots& inputs);
  Slots Branch(const Choice& choice, const Writer::Branch& chosen, const Writer::Branch& other);
  // What `write` gives if all of `guard` holds, and otherwise `count` dead values.
  Slots Under(std::span<const int> guard, size_t count, const Writer::Branch& write);

  Context& context_;
  Writer& writer_;
  const Wiring& wiring_;
  const Schedule& schedule_;
  std::vector<Outputs> outputs_;
  std::vector<bool> stands_for_write_;  // Whether each vertex's first output comes after one.
  std::map<Edge, Slot> exported_;       // How the results of guarded runs are known outside them.
};

Slot Scope::Read(Edge edge) {
  if (const auto found = exported_.find(edge); found != exported_.end()) return found->second;
  const Outputs& outputs = outputs_[edge.vertex];
  const Vertex& vertex = wiring_.vertices[edge.vertex];
  if (vertex.kind == Kind::kSwitch || vertex.kind == Kind::kSwitchN) edge.output = 0;
  if (const std::optional<Slot> slot = outputs.Find(edge.output)) return *slot;
  return writer_.Refuse(OriginOf(vertex), Invalid("it has no output ", edge.output), outputs.slots);
}

Slots Scope::ReadAll(const std::vector<Edge>& edges) {
  Slots slots;
  slots.reserve(edges.size());
  for (const Edge edge : edges) slots.push_back(Read(edge));
  return slots;
}

// Only a TensorArray changes in place, so a control input counts only if it stands for a write.
// `frame` is where the vertex takes its inputs from.
Slots Scope::Awaited(const Vertex& vertex, int frame) {
  const Frames& frames = schedule_.frames;
  Slots awaited;
  for (const Edge control : vertex.controls) {
    if (frames.homes[control.vertex] != frame || outputs_[control.vertex].slots.empty()) continue;
    const int source = frames.SourceOf({control.vertex, 0}).vertex;
    if (IsArrayWrite(wiring_.vertices[source]) || stands_for_write_[control.vertex]) {
      awaited.push_back(Read(exported_.contains(control) ? control : Edge{control.vertex, 0}));
    }
  }
  return awaited;
}

// Hands on `values` once `awaited` are there, and so makes whatever reads them wait too.
Slots Scope::After(const Vertex& vertex, Slots values, const Slots& awaited) {
  std::vector<SlotType> types;
  for (const Slot value : values) types.push_back(writer_.TypeOf(value));
  const auto hand_on = [](const flow::HostCall& call) {
    std::vector<flow::Datum> inputs;
    inputs.reserve(call.size());
    for (int slot = 0; slot < call.size(); ++slot) inputs.push_back(call[slot]);
    return inputs;
  };
  values.insert(values.end(), awaited.begin(), awaited.end());
  return writer_.OnHost(OriginOf(vertex), hand_on, values, types);
}

void Scope::Refuse(int vertex, const absl::Status& reason, const Slots& inputs) {
  outputs_[vertex] = {{writer_.Refuse(OriginOf(wiring_.vertices[vertex]), reason, inputs)},
                      /*is_refused=*/true};
}

Slots Scope::Write() {
  for (const Vertex& vertex : wiring_.vertices) {
    context_.work += 1 + std::ssize(vertex.inputs) + std::ssize(vertex.controls);
  }
  context_.work += 1 + std::ssize(wiring_.results);
  if (context_.work > kMaxWork) {
    writer_.builder().Fail(Invalid("with its functions written out, the graph has more than the ",
                                   "limit of ", kMaxWork, " nodes and edges"));
  }
  for (int vertex = 0; vertex < std::ssize(wiring_.vertices) && writer_.ok(); ++vertex) {
    if (IsFreeConstant(wiring_.vertices[vertex])) WriteVertex(vertex);
  }
  WriteRuns(schedule_.runs[0].body);
  return ReadAll(wiring_.results);
}

void Scope::WriteRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.guard.empty()) {
      WriteItems(run);
    } else {
      WriteGuarded(run);
    }
  }
}

void Scope::WriteItems(const Run& run) {
  for (const Item item : run.items) {
    if (!writer_.ok()) return;
    if (item.is_loop) {
      WriteLoop(item.number);
    } else {
      WriteVertex(item.number);
    }
  }
}

void Scope::WriteGuarded(const Run& run) {
  // What the run merely hands on keeps its slot, so that a constant stays one.
  std::map<size_t, Slot> handed_on;
  const Slot start = writer_.slot_count();
  const Slots results = Under(run.guard, run.exports.size(), [&] {
    WriteItems(run);
    Slots made;
    for (const Edge edge : run.exports) {
      made.push_back(edge.output == Edge::kControl
                         ? outputs_[edge.vertex].Find(0).value_or(writer_.Dead())
                         : Read(edge));
      if (made.back() >= start && writer_.ConstantAt(made.back()) == nullptr) continue;
      handed_on[made.size() - 1] = made.back();
    }
    return made;
  });
  for (size_t index = 0; index < results.size(); ++index) {
    exported_[run.exports[index]] = handed_on.contains(index) ? handed_on[index] : results[index];
  }
}

void Scope::WriteVertex(int number) {
  const Vertex& vertex = wiring_.vertices[number];
  if (!outputs_[number].slots.empty()) return;  // It was given, or is a free constant.
  Slots inputs = ReadAll(vertex.inputs);
  const Slots awaited = Awaited(vertex, schedule_.frames.homes[number]);
  const bool waits_first = !awaited.empty() && !inputs.empty();
  if (waits_first) inputs = After(vertex, std::move(inputs), awaited);
  absl::StatusOr<Slots> slots = vertex.kind == Kind::kMerge ? WriteMerge(number, inputs)
                                                            : context_.nodes.Write(vertex, inputs);
  if (!slots.ok()) return Refuse(number, slots.status(), inputs);
  if (!awaited.empty()) {
    stands_for_write_[number] = true;
    if (!waits_first || slots->empty()) {
      slots = After(vertex, slots->empty() ? Slots{writer_.Dead()} : *slots, awaited);
    }
  }
  outputs_[number] = {*std::move(slots)};
}

void Scope::WriteLoop(int number) {
  const Frame& loop = schedule_.frames.frames[number];
  if (loop.exits.empty()) return;
  Slots entered;
  for (const int enter : loop.enters) {
    const Vertex& vertex = wiring_.vertices[enter];
    entered.push_back(Read(vertex.inputs[0]));
    if (const Slots awaited = Awaited(vertex, loop.parent); !awaited.empty()) {
      entered.back() = After(vertex, {entered.back()}, awaited)[0];
      stands_for_write_[enter] = true;
    }
    Give(enter, entered.back());
  }
  if (!loop.condition) {
    for (const int exit : loop.exits) {
      Refuse(exit, Invalid("loop ", Quoted(loop.name), " has no LoopCond"), entered);
    }
    return;
  }
  Slots first;
  for (const LoopState& state : loop.states) first.push_back(Read(state.first));
  const Slot start = writer_.slot_count();
  Slots current;
  const auto condition = [&](const Slots& states) {
    current = states;
    for (size_t index = 0; index < states.size(); ++index) {
      Give(loop.states[index].merge, states[index]);
    }
    WriteRuns(schedule_.runs[number].condition);
    return Slots{Read({*loop.condition, 0})};
  };
  const auto body = [&](const Slots& /*states*/) {
    WriteRuns(schedule_.runs[number].body);
    Slots next;
    for (const LoopState& state : loop.states) next.push_back(Read(state.next));
    return next;
  };
  const Slots last =
      writer_.While(OriginOf(wiring_.vertices[*loop.condition]), first, condition, body);
  std::map<Slot, Slot> last_values;
  for (size_t index = 0; index < current.size(); ++index) last_values[current[index]] = last[index];
  for (const int exit : loop.exits) WriteExit(loop, exit, last_values, start);
}

// The slots from `start` on were made within the loop.
void Scope::WriteExit(const Frame& loop, int exit, const std::map<Slot, Slot>& last_values,
                      Slot start) {
  const Edge source = schedule_.frames.SourceOf(wiring_.vertices[exit].inputs[0]);
  if (const std::optional<Slot> slot = outputs_[source.vertex].Find(source.output)) {
    if (const auto state = last_values.find(*slot); state != last_values.end()) {
      return Give(exit, state->second);
    }
    if (*slot < start || writer_.ConstantAt(*slot) != nullptr) return Give(exit, *slot);
  }
  Slots entered;
  if (!loop.states.empty()) entered.push_back(Read(loop.states[0].first));
  Refuse(exit, Unsupported("what leaves a loop must be one of its states"), entered);
}

Slots Scope::WriteMerge(int number, const Slots& inputs) {
  const flow::Origin origin = OriginOf(wiring_.vertices[number]);
  const std::vector<Guard>& guards = schedule_.merges.at(number);
  const auto input = [&](int index) { return Slots{inputs[index], writer_.Int32(index)}; };
  if (guards.size() == 2 && guards[0].size() == 1 && guards[1].size() == 1) {
    const Choice& first = schedule_.choices[guards[0][0]];
    if (first.ways == 0 &&
        schedule_.choices[guards[1][0]] == Choice{first.selector, 1 - first.way}) {
      return Branch(first, [&] { return input(0); }, [&] { return input(1); });
    }
  }
  // The value, its position, and whether there is one.
  Slots merged(3, writer_.Dead());
  for (int index = static_cast<int>(inputs.size()) - 1; index >= 0 && writer_.ok(); --index) {
    const Slot alive = writer_.Truth(true);
    const Slots is_alive = Under(guards[index], 1, [&] { return Slots{alive}; });
    if (!writer_.ok()) break;
    merged = writer_.If(
        origin, is_alive[0], [&] { return Slots{inputs[index], writer_.Int32(index), alive}; },
        [&] { return merged; });
  }
  if (!writer_.ok()) return {};
  const auto fail = [](const flow::HostCall&) { return Invalid("none of its inputs has a value"); };
  return writer_.If(
      origin, merged[2], [&] { return Slots{merged[0], merged[1]}; },
      [&] { return writer_.OnHost(origin, fail, {}, std::vector<SlotType>(2)); });
}

Slots Scope::Branch(const Choice& choice, const Writer::Branch& chosen,
                    const Writer::Branch& other) {
  const flow::Origin origin = OriginOf(wiring_.vertices[choice.selector.vertex]);
  const Slot selector = Read(choice.selector);
  if (choice.ways > 0) {
    const Slot is_picked = WriteIsPicked(writer_, origin, selector, choice.way, choice.ways);
    return writer_.If(origin, is_picked, chosen, other);
  }
  return choice.way == 1 ? writer_.If(origin, selector, chosen, other)
                         : writer_.If(origin, selector, other, chosen);
}

Slots Scope::Under(std::span<const int> guard, size_t count, const Writer::Branch& write) {
  if (guard.empty()) return write();
  return Branch(
      schedule_.choices[guard[0]], [&] { return Under(guard.subspan(1), count, write); },
      [&] { return Slots(count, writer_.Dead()); });
}

}  // namespace

std::optional<Slot> Outputs::Find(int output) const {
  if (is_refused) return slots[0];
  if (output < 0 || output >= std::ssize(slots)) return std::nullopt;
  return slots[output];
}

absl::StatusOr<std::vector<Outputs>> Translate(const GraphDef& graph, const Wiring& main,
                                               const std::map<int, Slot>& inputs, ListRules rules,
                                               Writer& writer) {
  PD_ASSIGN_OR_RETURN(const Schedule schedule, MakeSchedule(main));
  const auto write_body = [](Context& context, const Body& body, const Slots& arguments) {
    Scope scope(context, body.wiring, body.schedule);
    for (int index = 0; index < std::ssize(arguments); ++index) scope.Give(index, arguments[index]);
    return scope.Write();
  };
  Context context{writer,
                  NodeWriter(graph, rules, writer, [&](const Body& body, const Slots& arguments) {
                    return write_body(context, body, arguments);
                  })};
  Scope scope(context, main, schedule);
  for (const auto& [vertex, slot] : inputs) scope.Give(vertex, slot);
  scope.Write();
  PD_RETURN_IF_ERROR(writer.builder().status());

  std::vector<Outputs> outputs = std::move(scope).TakeOutputs();
  for (size_t vertex = 0; vertex < outputs.size(); ++vertex) {
    if (!schedule.is_unconditional[vertex]) outputs[vertex] = {};
  }
  return outputs;
}

}  // namespace predictd::tensorflow
