// A model's graph as its author wrote it, for people to look at. Reading one needs no weights, no
// shapes and no operator that predictd can run. All its text is the file's, unchecked.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/catalogue.h"
#include "core/tensor/shape.h"

namespace predictd {

class Segment;

struct OutlineAttribute {
  std::string name;
  std::string value;
};

// Output `output` of node number `node`.
struct OutlineEdge {
  int node = 0;
  int output = 0;
};

struct OutlineTensor {
  std::string name;                // As a Signature names it. Empty if none can.
  std::optional<TensorType> type;  // If the files tell. A size that they leave open is -1.
};

struct OutlineNode {
  enum Role : uint8_t { kInput, kWeight, kLayer };

  Role role = kLayer;
  std::string name;  // Need not be unique. Core nodes that are lowered from it have it as origin.
  std::string op;    // The format's name for the operator. Empty but for layers.
  std::optional<Category> category;  // Nothing if predictd does not know the operator.
  std::string refusal;               // Why predictd cannot run it, or empty.
  // What a reader most wants to know, in a few words: "3x3, stride 2, 64 filters". May be empty.
  std::string summary;
  std::vector<OutlineAttribute> attributes;
  std::vector<OutlineEdge> inputs;  // May form cycles, as TensorFlow's loops do.
  std::vector<OutlineTensor> outputs;
  // False for a weight that training does not fit: running statistics, shapes and axes.
  bool is_parameter = true;
};

// A branch or a loop body is not drawn out: the node that holds it reads all that the body reads.
struct Outline {
  std::string platform;
  std::vector<OutlineNode> nodes;
  std::vector<OutlineEdge> outputs;
  // May be null. It gives shapes where the files do not load, since it lowers every tensor that
  // depends on no refused node, with or without weights. Its graphs are not for running.
  std::shared_ptr<const Segment> sketch;
  std::vector<std::string> warnings;
};

}  // namespace predictd
