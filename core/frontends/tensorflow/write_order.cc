#include "core/frontends/tensorflow/write_order.h"

#include "core/frontends/tensorflow/endpoints.h"

namespace predictd::tensorflow {
namespace {

// For each vertex, the vertices that are one step away.
using Links = std::vector<std::vector<int>>;

std::vector<bool> Reach(const Links& links, std::vector<int> pending) {
  std::vector<bool> is_reached(links.size());
  while (!pending.empty()) {
    const int vertex = pending.back();
    pending.pop_back();
    if (is_reached[vertex]) continue;
    is_reached[vertex] = true;
    pending.insert(pending.end(), links[vertex].begin(), links[vertex].end());
  }
  return is_reached;
}

}  // namespace

bool IsArrayWrite(const Vertex& vertex) {
  return vertex.kind == Kind::kHost && vertex.builtin->outputs.starts_with("flow");
}

std::vector<bool> FollowersOfLooseWrites(const Wiring& wiring) {
  const std::vector<Vertex>& vertices = wiring.vertices;
  Links producers(vertices.size());
  Links followers(vertices.size());
  for (int number = 0; number < std::ssize(vertices); ++number) {
    for (const Edge control : vertices[number].controls) {
      followers[control.vertex].push_back(number);
    }
    if (vertices[number].kind == Kind::kNoOp) continue;  // An assertion's inputs are never read.
    for (const Edge input : vertices[number].inputs) {
      producers[number].push_back(input.vertex);
      followers[input.vertex].push_back(number);
    }
  }
  std::vector<int> results = FindUnread(wiring);
  for (const Edge result : wiring.results) results.push_back(result.vertex);
  const std::vector<bool> feeds_result = Reach(producers, std::move(results));
  std::vector<int> loose;
  for (int number = 0; number < std::ssize(vertices); ++number) {
    if (IsArrayWrite(vertices[number]) && !feeds_result[number]) loose.push_back(number);
  }
  return Reach(followers, std::move(loose));
}

}  // namespace predictd::tensorflow
