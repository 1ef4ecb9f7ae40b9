#include "core/frontends/tensorflow/frames.h"

#include <algorithm>

namespace predictd::tensorflow {
namespace {

bool IsBackEdge(const Wiring& wiring, Edge edge, const Vertex& reader) {
  return reader.kind == Kind::kMerge && wiring.vertices[edge.vertex].kind == Kind::kNextIteration;
}

std::vector<int> Predecessors(const Wiring& wiring, const Vertex& vertex) {
  std::vector<int> before;
  for (const Edge input : vertex.inputs) {
    if (!IsBackEdge(wiring, input, vertex)) before.push_back(input.vertex);
  }
  for (const Edge control : vertex.controls) before.push_back(control.vertex);
  return before;
}

// Every vertex after those that it reads, but for the edges that close a loop.
absl::StatusOr<std::vector<int>> Sort(const Wiring& wiring) {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  struct Visit {
    int vertex;
    std::vector<int> unvisited;
  };
  std::vector<Mark> marks(wiring.vertices.size(), Mark::kNew);
  std::vector<int> order;
  std::vector<Visit> path;
  const auto open = [&](int vertex) {
    marks[vertex] = Mark::kOpen;
    path.push_back({vertex, Predecessors(wiring, wiring.vertices[vertex])});
  };
  for (int start = 0; start < std::ssize(marks); ++start) {
    if (marks[start] == Mark::kNew) open(start);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.unvisited.empty()) {
        marks[visit.vertex] = Mark::kDone;
        order.push_back(visit.vertex);
        path.pop_back();
        continue;
      }
      const int next = visit.unvisited.back();
      visit.unvisited.pop_back();
      if (marks[next] == Mark::kNew) {
        open(next);
      } else if (marks[next] == Mark::kOpen) {
        return Invalid(wiring.vertices[next].Label(),
                       " depends on itself, in a cycle without a NextIteration and a Merge");
      }
    }
  }
  return order;
}

bool SteersValues(Kind kind) {
  return kind == Kind::kSwitch || kind == Kind::kSwitchN || kind == Kind::kMerge ||
         kind == Kind::kEnter || kind == Kind::kExit || kind == Kind::kNextIteration ||
         kind == Kind::kLoopCond;
}

class Finder {
 public:
  explicit Finder(const Wiring& wiring) : wiring_(wiring) {
    found_.frames.emplace_back();
    found_.homes.resize(wiring.vertices.size());
    found_.sources.resize(wiring.vertices.size());
  }

  // All that the vertex reads must have been placed.
  absl::Status Place(int number);
  absl::StatusOr<Frames> Finish() &&;

 private:
  std::string Describe(int frame) const {
    return frame == 0 ? "outside every loop" : Text("in loop ", Quoted(found_.frames[frame].name));
  }
  absl::StatusOr<int> FrameOfInputs(const Vertex& vertex) const;
  absl::Status AddEnter(int number, int outer);
  absl::Status AddState(int number, int frame);

  const Wiring& wiring_;
  Frames found_;
  absl::flat_hash_map<std::string, int> by_name_;
};

absl::StatusOr<int> Finder::FrameOfInputs(const Vertex& vertex) const {
  std::optional<int> frame;
  for (const Edge input : vertex.inputs) {
    const Vertex& producer = wiring_.vertices[input.vertex];
    if (IsBackEdge(wiring_, input, vertex) || IsFreeConstant(producer)) continue;
    if (producer.kind == Kind::kNextIteration) {
      return Invalid("only a Merge may read ", producer.Label());
    }
    const int home = found_.homes[input.vertex];
    if (frame && *frame != home) {
      return Invalid("it has one input ", Describe(*frame), " and another ", Describe(home));
    }
    frame = home;
  }
  for (const Edge control : vertex.controls) {
    if (frame || IsFreeConstant(wiring_.vertices[control.vertex])) continue;
    frame = found_.homes[control.vertex];
  }
  return frame.value_or(0);
}

absl::Status Finder::AddEnter(int number, int outer) {
  const auto* name = wiring_.vertices[number].node->Find<std::string>("frame_name");
  if (name == nullptr) return Invalid("attribute 'frame_name' is missing");
  const auto [entry, is_new] = by_name_.try_emplace(*name, found_.frames.size());
  if (is_new) {
    found_.frames[outer].children.push_back(entry->second);
    found_.frames.push_back({*name, outer});
  }
  Frame& loop = found_.frames[entry->second];
  if (loop.parent != outer) {
    return Invalid("loop ", Quoted(*name), " lies both ", Describe(loop.parent), " and ",
                   Describe(outer));
  }
  loop.enters.push_back(number);
  found_.homes[number] = entry->second;
  return absl::OkStatus();
}

absl::Status Finder::AddState(int number, int frame) {
  const Vertex& merge = wiring_.vertices[number];
  const bool starts_with_next = IsBackEdge(wiring_, merge.inputs.front(), merge);
  const Edge first = found_.SourceOf(starts_with_next ? merge.inputs.back() : merge.inputs.front());
  if (merge.inputs.size() != 2 || wiring_.vertices[first.vertex].kind != Kind::kEnter) {
    return Invalid("expected one input from an Enter and one from a NextIteration");
  }
  found_.frames[frame].states.push_back({number, first, merge.inputs[starts_with_next ? 0 : 1]});
  return absl::OkStatus();
}

absl::Status Finder::Place(int number) {
  const Vertex& vertex = wiring_.vertices[number];
  if (SteersValues(vertex.kind)) {
    PD_RETURN_IF_ERROR(vertex.builtin->Row().CheckInputs(std::vector(vertex.inputs.size(), true)));
  }
  PD_ASSIGN_OR_RETURN(const int home, FrameOfInputs(vertex));
  found_.homes[number] = home;
  if (vertex.kind == Kind::kEnter) return AddEnter(number, home);
  const auto is_back_edge = [&](Edge input) { return IsBackEdge(wiring_, input, vertex); };
  if (std::ranges::any_of(vertex.inputs, is_back_edge)) return AddState(number, home);

  Frame& frame = found_.frames[home];
  if (home == 0 && (vertex.kind == Kind::kExit || vertex.kind == Kind::kLoopCond ||
                    vertex.kind == Kind::kNextIteration)) {
    return Invalid("it is outside every loop");
  }
  if (vertex.kind == Kind::kExit) {
    frame.exits.push_back(number);
    found_.homes[number] = frame.parent;
    return absl::OkStatus();
  }
  if (vertex.kind == Kind::kLoopCond) {
    if (frame.condition) return Invalid("loop ", Quoted(frame.name), " has another LoopCond");
    frame.condition = number;
  }
  if (vertex.kind == Kind::kSwitch || vertex.kind == Kind::kSwitchN ||
      (vertex.kind == Kind::kIdentity && !vertex.inputs.empty())) {
    found_.sources[number] = found_.SourceOf(vertex.inputs[0]);
  }
  frame.members.push_back(number);
  return absl::OkStatus();
}

absl::StatusOr<Frames> Finder::Finish() && {
  for (int frame = 0; frame < std::ssize(found_.frames); ++frame) {
    for (const LoopState& state : found_.frames[frame].states) {
      if (found_.homes[state.next.vertex] == frame) continue;
      return Invalid(wiring_.vertices[state.merge].Label(), ": it has one input ", Describe(frame),
                     " and another ", Describe(found_.homes[state.next.vertex]));
    }
  }
  return std::move(found_);
}

}  // namespace

bool IsFreeConstant(const Vertex& vertex) {
  return vertex.kind == Kind::kConst && vertex.inputs.empty() && vertex.controls.empty();
}

absl::StatusOr<Frames> FindFrames(const Wiring& wiring) {
  PD_ASSIGN_OR_RETURN(const std::vector<int> order, Sort(wiring));
  Finder finder(wiring);
  for (const int vertex : order) {
    const absl::Status placed = finder.Place(vertex);
    if (!placed.ok()) return WithContext(placed, wiring.vertices[vertex].Label());
  }
  return std::move(finder).Finish();
}

}  // namespace predictd::tensorflow
