// Operators that hold subgraphs. Attributes named `*_locs` say which input feeds what.
#include <algorithm>
#include <memory>

#include "core/frontends/mxnet/operators/families.h"
#include "core/frontends/mxnet/subgraph.h"
#include "core/graph/control.h"

namespace predictd::mxnet {
namespace {

using Values = std::vector<Value>;
using Subgraphs = std::shared_ptr<const std::vector<Subgraph>>;

// Past these, planning the copies of a body costs more than batching and fusing them saves.
constexpr int64_t kMaxUnrolledIterations = 128;
constexpr int64_t kMaxUnrolledSteps = 4096;

Shape Range(size_t count) { return AxisRange(0, static_cast<int>(count)); }

size_t InputCount(const Attributes& attributes) {
  return attributes.node() == nullptr ? 0 : attributes.node()->inputs.size();
}

// Stands in for a layer whose attributes have failed.
Layer Broken() {
  return {.lower = [](const Call& in) { return in.Fail("its subgraphs could not be read"); }};
}

// Whether each of `places` is below `count`, and none is repeated.
bool AreDistinctBelow(Shape places, size_t count) {
  std::ranges::sort(places);
  return places.empty() || (places.front() >= 0 && places.back() < count &&
                            std::ranges::adjacent_find(places) == places.end());
}

// `sources` has an entry for each subgraph, as `Subgraph::Create` takes it. Null on failure.
Subgraphs ReadSubgraphs(Attributes& attributes, const std::vector<Shape>& sources) {
  const size_t found = attributes.node() == nullptr ? 0 : attributes.node()->subgraphs.size();
  if (found != sources.size()) {
    attributes.Fail(Invalid("expected ", sources.size(), " subgraphs, found ", found));
    return nullptr;
  }
  auto subgraphs = std::make_shared<std::vector<Subgraph>>();
  for (size_t index = 0; index < sources.size(); ++index) {
    absl::StatusOr<Subgraph> subgraph = Subgraph::Create(attributes.node()->subgraphs[index],
                                                         sources[index], InputCount(attributes));
    if (!subgraph.ok()) {
      attributes.Fail(WithContext(subgraph.status(), Text("subgraph ", index)));
      return nullptr;
    }
    subgraphs->push_back(*std::move(subgraph));
  }
  return subgraphs;
}

void ExpectOutputs(Attributes& attributes, std::string_view role, const Subgraph& subgraph,
                   int64_t count) {
  if (subgraph.output_count() == count) return;
  attributes.Fail(
      Invalid("expected ", role, " with ", count, " outputs, found ", subgraph.output_count()));
}

// A layer whose outputs are like those of its last subgraph.
Layer LayerOver(Attributes& attributes, const Subgraphs& subgraphs,
                std::function<Values(const Call&)> lower) {
  attributes.Ignore({"num_args"});
  Layer layer;
  layer.lower = [lower = std::move(lower)](const Call& in) {
    const Values values = lower(in);
    Results results;
    results.assign(values.begin(), values.end());
    return results;
  };
  layer.all_dtypes = [subgraphs](std::span<const DType> inputs) {
    return subgraphs->back().OutputDTypes(inputs);
  };
  layer.hints.each_input = [subgraphs](const PartialShape& /*output*/, PartialShapes certain) {
    std::vector<PartialShape> wanted(certain.size());
    for (const Subgraph& subgraph : *subgraphs) subgraph.SuggestShapes(certain, wanted);
    return wanted;
  };
  layer.input_count = static_cast<int>(InputCount(attributes));
  layer.output_count = static_cast<int>(subgraphs->back().output_count());
  layer.input_roles.resize(*layer.input_count, Slot::kData);
  for (const Subgraph& subgraph : *subgraphs) subgraph.RaiseRoles(layer.input_roles);
  return layer;
}

std::vector<bool> Stretchable(const Call& in) {
  std::vector<bool> flags(in.inputs().size());
  for (int slot = 0; slot < flags.size(); ++slot) flags[slot] = in.IsStretchable(slot);
  return flags;
}

Layer Inline(Attributes& attributes) {
  attributes.Ignore({"static_alloc", "static_shape", "inline_limit", "forward_bulk_size",
                     "backward_bulk_size", "data_indices", "param_indices", "is_dynamic"});
  const Subgraphs graphs = ReadSubgraphs(attributes, {Range(InputCount(attributes))});
  if (!graphs) return Broken();
  Layer layer = LayerOver(attributes, graphs, [graphs](const Call& in) {
    return graphs->front().Lower(in.builder(), in.inputs(), Stretchable(in));
  });
  layer.output_names = graphs->front().OutputNames();
  return layer;
}

Layer Cond(Attributes& attributes) {
  const int64_t outputs = attributes.Count("num_outputs");
  const Subgraphs graphs = ReadSubgraphs(
      attributes, {attributes.Tuple("cond_input_locs"), attributes.Tuple("then_input_locs"),
                   attributes.Tuple("else_input_locs")});
  if (!graphs) return Broken();
  ExpectOutputs(attributes, "a condition", (*graphs)[0], 1);
  ExpectOutputs(attributes, "a branch", (*graphs)[1], outputs);
  ExpectOutputs(attributes, "a branch", (*graphs)[2], outputs);
  return LayerOver(attributes, graphs, [graphs](const Call& in) {
    const std::vector<bool> stretchable = Stretchable(in);
    const auto formula = [&](int index) {
      return [&, index](GraphBuilder& builder, std::span<const Value> inputs) {
        return (*graphs)[index].Lower(builder, inputs, stretchable);
      };
    };
    const Values condition = formula(0)(in.builder(), in.inputs());
    return in.builder().ok() ? If(condition[0], in.inputs(), formula(1), formula(2)) : Values();
  });
}

// Either kind of loop. Its body gives the outputs to stack, and then the next states.
struct LoopNode {
  Subgraphs graphs;            // The condition, if there is one, and then the body.
  Shape states;                // Slots.
  Shape sequences;             // Slots.
  int64_t max_iterations = 0;  // Unless there are sequences, whose length it is.

  const Subgraph& body() const { return graphs->back(); }

  // The slots in the order of a core loop's arguments.
  Shape ArgumentOrder(size_t input_count) const {
    Shape order = states;
    order.insert(order.end(), sequences.begin(), sequences.end());
    std::vector<bool> is_placed(input_count);
    for (const int64_t slot : order) is_placed[slot] = true;
    std::ranges::copy_if(Range(input_count), std::back_inserter(order),
                         [&](int64_t slot) { return !is_placed[slot]; });
    return order;
  }
};

// A sequence of numbers is one of vectors, since MXNet's loops know no scalars.
Value AsSequence(Value x) { return x.rank() == 1 ? InsertAxis(x, 1) : x; }

// A first state that leaves sizes open takes those of the next. The body is lowered once to find
// them, and since nothing reads those nodes they are dropped.
void StretchStates(const LoopNode& loop, const Call& in) {
  const auto is_stretchable = [&](int64_t slot) { return in.IsStretchable(slot); };
  if (std::ranges::none_of(loop.states, is_stretchable)) return;
  Values inputs(in.inputs().begin(), in.inputs().end());
  for (const int64_t slot : loop.sequences) {
    const Value sequence = AsSequence(in[slot]);
    inputs[slot] = Reduce(ops::ReduceKind::kSum, sequence, {0}, false);  // Has an entry's type.
  }
  const Values outputs = loop.body().Lower(in.builder(), inputs, Stretchable(in));
  for (size_t index = 0; in.builder().ok() && index < loop.states.size(); ++index) {
    const Value next = outputs[outputs.size() - loop.states.size() + index];
    if (is_stretchable(loop.states[index])) in.Shaped(loop.states[index], next.shape());
  }
}

bool ShouldUnroll(const LoopNode& loop, int64_t iterations) {
  return loop.graphs->size() == 1 && !loop.body().has_subgraphs() && iterations > 0 &&
         iterations <= kMaxUnrolledIterations &&
         iterations * loop.body().step_count() <= kMaxUnrolledSteps;
}

Values LowerLoop(const LoopNode& loop, const Call& in) {
  StretchStates(loop, in);
  const Shape order = loop.ArgumentOrder(in.inputs().size());
  const auto state_count = std::ssize(loop.states);
  LoopDefinition definition{.max_iterations = loop.max_iterations};
  for (const int64_t slot : loop.states) definition.states.push_back(in[slot]);
  for (const int64_t slot : loop.sequences) definition.sequences.push_back(AsSequence(in[slot]));
  if (!loop.sequences.empty()) definition.max_iterations = definition.sequences[0].dim(0);
  std::vector<bool> stretchable(order.size());
  for (const int64_t slot : std::span(order).subspan(state_count + loop.sequences.size())) {
    definition.captured.push_back(in[slot]);
    stretchable[slot] = in.IsStretchable(slot);
  }

  const auto lower = [&](const Subgraph& graph, GraphBuilder& builder,
                         std::span<const Value> arguments) {
    Values inputs(arguments.begin(), arguments.end());
    for (size_t index = 0; index < order.size(); ++index) inputs[order[index]] = arguments[index];
    return graph.Lower(builder, inputs, stretchable);
  };
  if (loop.graphs->size() == 2)
    definition.condition = std::bind_front(lower, std::cref(loop.graphs->front()));
  definition.body = [&](GraphBuilder& builder, std::span<const Value> arguments) {
    Values outputs = lower(loop.body(), builder, arguments);
    if (builder.ok()) std::rotate(outputs.begin(), outputs.end() - state_count, outputs.end());
    return outputs;
  };
  Values results = ShouldUnroll(loop, definition.max_iterations)
                       ? UnrolledLoop(in.builder(), definition)
                       : Loop(in.builder(), definition);
  if (in.builder().ok()) std::rotate(results.begin(), results.begin() + state_count, results.end());
  return results;
}

// `loop.graphs` is null if they could not be read.
Layer LoopLayer(Attributes& attributes, const LoopNode& loop) {
  const int64_t outputs = attributes.Count("num_outputs");
  const int64_t stacked = attributes.Int("num_out_data");
  if (!loop.graphs) return Broken();
  ExpectOutputs(attributes, "a body", loop.body(), outputs);
  if (stacked < 0 || stacked + loop.states.size() != loop.body().output_count()) {
    attributes.Fail(Invalid("the body's ", loop.body().output_count(), " outputs are not ", stacked,
                            " to stack and ", loop.states.size(), " states"));
  }
  Layer layer =
      LayerOver(attributes, loop.graphs, [loop](const Call& in) { return LowerLoop(loop, in); });
  // The body sees only an entry of each sequence.
  layer.hints.each_input = [inside = layer.hints.each_input, sequences = loop.sequences](
                               const PartialShape& output, PartialShapes inputs) {
    std::vector<PartialShape> certain(inputs.begin(), inputs.end());
    for (const int64_t slot : sequences) certain[slot].reset();
    std::vector<PartialShape> wanted = inside(output, certain);
    for (const int64_t slot : sequences) {
      if (PartialShape& shape = wanted[slot]) shape->insert(shape->begin(), kOpen);
    }
    return wanted;
  };
  return layer;
}

// Its inputs are the sequences, the states and the rest, and each has its place among the body's.
Layer Foreach(Attributes& attributes) {
  Shape places = attributes.Tuple("in_data_locs");
  const int sequence_count = places.rank();
  const Shape state_places = attributes.Tuple("in_state_locs");
  const Shape other_places = attributes.Tuple("remain_locs");
  places.insert(places.end(), state_places.begin(), state_places.end());
  places.insert(places.end(), other_places.begin(), other_places.end());
  if (sequence_count == 0 || !AreDistinctBelow(places, places.size())) {
    attributes.Fail(Invalid("expected 'in_data_locs', which cannot be empty, 'in_state_locs' and ",
                            "'remain_locs' to name each input of the body once, found ", places));
    return LoopLayer(attributes, {});
  }
  Shape sources(places.size());
  for (int slot = 0; slot < places.rank(); ++slot) sources[places[slot]] = slot;
  return LoopLayer(attributes,
                   {.graphs = ReadSubgraphs(attributes, {sources}),
                    .states = AxisRange(sequence_count, sequence_count + state_places.rank()),
                    .sequences = Range(sequence_count)});
}

Layer WhileLoop(Attributes& attributes) {
  const Shape sources = attributes.Tuple("func_input_locs");
  const Shape state_places = attributes.Tuple("func_var_locs");
  LoopNode loop{.graphs = ReadSubgraphs(attributes, {attributes.Tuple("cond_input_locs"), sources}),
                .max_iterations = attributes.Count("max_iterations")};
  if (!loop.graphs) return LoopLayer(attributes, loop);
  for (const int64_t place : state_places) {
    loop.states.push_back(sources.HasAxis(place) ? sources[place] : -1);
  }
  if (!AreDistinctBelow(loop.states, InputCount(attributes))) {
    attributes.Fail(Invalid("expected 'func_var_locs' to name different inputs of the body, found ",
                            state_places));
  }
  ExpectOutputs(attributes, "a condition", loop.graphs->front(), 1);
  return LoopLayer(attributes, loop);
}

constexpr Operator kOperators[] = {
    {"_foreach",
     "",
     Category::kControlFlow,
     "Runs a body on each entry of axis 0, carrying states from one to the next.",
     {},
     Foreach},
    {"_while_loop",
     "",
     Category::kControlFlow,
     "Runs a body while a condition holds, up to a number of times.",
     {},
     WhileLoop},
    {"_cond", "", Category::kControlFlow, "Runs one of two branches.", {}, Cond},
    {"_CachedOp", "", Category::kControlFlow, "Runs a subgraph.", {}, Inline},
};

}  // namespace

std::span<const Operator> ControlFlowOperators() { return kOperators; }

}  // namespace predictd::mxnet
