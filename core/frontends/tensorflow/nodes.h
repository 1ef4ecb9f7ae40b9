// Writes single nodes: all but those that steer values through loops and branches in a graph.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/frontends/tensorflow/schedule.h"
#include "core/frontends/tensorflow/writer.h"

namespace predictd::tensorflow {

// A function that is ready to be written out.
struct Body {
  Wiring wiring;
  Schedule schedule;
};

flow::Origin OriginOf(const Vertex& vertex);

// The dtype of each output of a formula, a host step or a source, as far as its attributes tell.
std::vector<SlotType> OutputTypes(const Vertex& vertex);

// Why the node can never run, judged by itself alone.
absl::Status CheckNode(const GraphDef& graph, const Vertex& vertex);

// A bool: whether `index` picks branch `way` of `ways`. The last takes all that are out of range.
Slot WriteIsPicked(Writer& writer, const flow::Origin& origin, Slot index, int way, int ways);

class NodeWriter {
 public:
  // Writes out a function, and gives its results.
  using WriteBody = std::function<Slots(const Body& body, const Slots& arguments)>;

  NodeWriter(const GraphDef& graph, ListRules rules, Writer& writer, WriteBody write_body)
      : graph_(graph), rules_(rules), writer_(writer), write_body_(std::move(write_body)) {}

  // An error is the node's refusal.
  absl::StatusOr<Slots> Write(const Vertex& vertex, const Slots& inputs);

 private:
  absl::StatusOr<Slots> WriteFormula(const Vertex& vertex, const Slots& inputs);
  absl::StatusOr<Slots> WriteHostStep(const Vertex& vertex, const Slots& inputs);
  absl::StatusOr<Slots> WriteIf(const Vertex& vertex, const Slots& inputs);
  absl::StatusOr<Slots> WriteCase(const Vertex& vertex, const Slots& inputs);
  absl::StatusOr<Slots> WriteWhile(const Vertex& vertex, const Slots& inputs);
  Slot WriteTruth(const Vertex& vertex, Slot value);

  // Checks that the function can be called from here, with so many arguments and results.
  absl::StatusOr<const Body*> Prepare(const std::string& name, size_t arguments,
                                      std::optional<size_t> results = std::nullopt);
  absl::StatusOr<const Body*> PrepareAttribute(const Vertex& vertex, std::string_view attribute,
                                               size_t arguments,
                                               std::optional<size_t> results = std::nullopt);
  Slots Call(const Body& body, const Slots& arguments);

  const GraphDef& graph_;
  ListRules rules_;
  Writer& writer_;
  WriteBody write_body_;
  std::map<std::string, absl::StatusOr<Body>> bodies_;
  std::vector<const Body*> calls_;  // Those being written out, outermost first.
};

}  // namespace predictd::tensorflow
