#include "core/frontends/tensorflow/schedule.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <set>

namespace predictd::tensorflow {
namespace {

constexpr size_t kMaxGuardSize = 48;

Guard Union(const Guard& a, const Guard& b) {
  Guard both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

// Orders one frame at a time.
class Scheduler {
 public:
  Scheduler(const Wiring& wiring, Schedule& schedule)
      : wiring_(wiring),
        schedule_(schedule),
        frames_(schedule.frames),
        task_of_(wiring.vertices.size(), kNone) {}

  absl::Status Order(int frame);

 private:
  static constexpr int kNone = -1;

  struct Task {
    Item item;
    std::vector<Edge> needs;  // A Merge has its inputs first, in their order.
    std::vector<int> readers;
    int waiting = 0;
    Guard guard;
    bool feeds_condition = false;
    Run* run = nullptr;
  };

  void AddTasks(const Frame& frame);
  // The task of this frame that makes `edge`, or kNone for what the frame starts with.
  int TaskOf(Edge edge) const {
    const bool is_here = frames_.homes[edge.vertex] == frame_;
    return is_here ? task_of_[edge.vertex] : kNone;
  }
  std::string Label(const Task& task) const;
  absl::StatusOr<Guard> GuardOf(Edge edge);
  absl::Status FindGuard(Task& task);
  absl::StatusOr<std::vector<int>> Sort();
  void MarkCondition(const Frame& frame, const std::vector<int>& order);
  // Nothing if the guard holds only once the loop has ended.
  std::optional<Guard> WithinLoop(const Guard& guard) const;
  void FormRuns(const std::vector<int>& order, FrameSchedule& runs);
  void AddExports(const std::vector<int>& order);
  absl::Status CheckAlwaysAlive(Edge edge);

  const Wiring& wiring_;
  Schedule& schedule_;
  const Frames& frames_;
  std::map<Choice, int> choice_numbers_;
  std::vector<int> task_of_;  // For each vertex, among the tasks of its home.
  int frame_ = 0;
  std::vector<Task> tasks_;
  std::vector<Edge> selectors_;  // Of this frame's choices.
};

void Scheduler::AddTasks(const Frame& frame) {
  const auto add_needs = [this](int number) {
    const Vertex& vertex = wiring_.vertices[number];
    std::vector<Edge>& needs = tasks_.back().needs;
    needs.insert(needs.end(), vertex.inputs.begin(), vertex.inputs.end());
    needs.insert(needs.end(), vertex.controls.begin(), vertex.controls.end());
  };
  std::vector<int> members = frame.members;
  std::ranges::sort(members);
  for (const int vertex : members) {
    task_of_[vertex] = static_cast<int>(tasks_.size());
    tasks_.push_back({.item = {vertex}});
    add_needs(vertex);
  }
  for (const int child : frame.children) {
    const Frame& loop = frames_.frames[child];
    for (const int exit : loop.exits) task_of_[exit] = static_cast<int>(tasks_.size());
    tasks_.push_back({.item = {child, /*is_loop=*/true}});
    std::ranges::for_each(loop.enters, add_needs);
  }
  for (int reader = 0; reader < std::ssize(tasks_); ++reader) {
    for (const Edge need : tasks_[reader].needs) {
      if (TaskOf(need) == kNone) continue;
      tasks_[TaskOf(need)].readers.push_back(reader);
      ++tasks_[reader].waiting;
    }
  }
}

std::string Scheduler::Label(const Task& task) const {
  if (task.item.is_loop) return Text("loop ", Quoted(frames_.frames[task.item.number].name));
  return wiring_.vertices[task.item.number].Label();
}

absl::StatusOr<Guard> Scheduler::GuardOf(Edge edge) {
  if (TaskOf(edge) == kNone) return Guard();
  const Guard& guard = tasks_[TaskOf(edge)].guard;
  const Vertex& vertex = wiring_.vertices[edge.vertex];
  const bool is_switch = vertex.kind == Kind::kSwitch || vertex.kind == Kind::kSwitchN;
  if (!is_switch || edge.output == Edge::kControl) return guard;

  const auto* stated = vertex.node->Find<int64_t>("num_outs");
  const int64_t ways = vertex.kind == Kind::kSwitch ? 2 : stated != nullptr ? *stated : 0;
  if (edge.output >= ways || ways > UINT16_MAX) {
    return Invalid(vertex.Label(), " has no output ", edge.output);
  }
  const Choice choice{frames_.SourceOf(vertex.inputs[1]), edge.output,
                      vertex.kind == Kind::kSwitch ? 0 : static_cast<int>(ways)};
  const auto [entry, is_new] = choice_numbers_.try_emplace(choice, schedule_.choices.size());
  if (is_new) schedule_.choices.push_back(choice);
  selectors_.push_back(choice.selector);
  return Union(guard, {entry->second});
}

absl::Status Scheduler::FindGuard(Task& task) {
  const Vertex* vertex = task.item.is_loop ? nullptr : &wiring_.vertices[task.item.number];
  if (vertex == nullptr || vertex->kind != Kind::kMerge) {
    for (const Edge need : task.needs) {
      PD_ASSIGN_OR_RETURN(const Guard guard, GuardOf(need));
      task.guard = Union(task.guard, guard);
      if (task.guard.size() <= kMaxGuardSize) continue;
      return Invalid(Label(task), " lies within more than ", kMaxGuardSize, " branches");
    }
    return absl::OkStatus();
  }
  // A Merge needs only one live input, so it keeps what all of theirs have in common.
  std::vector<Guard>& inputs = schedule_.merges[task.item.number];
  for (const Edge input : vertex->inputs) {
    PD_ASSIGN_OR_RETURN(inputs.emplace_back(), GuardOf(input));
  }
  task.guard = inputs.front();
  for (const Guard& guard : inputs) {
    std::erase_if(task.guard,
                  [&](int choice) { return !std::ranges::binary_search(guard, choice); });
  }
  for (Guard& guard : inputs) {
    std::erase_if(guard,
                  [&](int choice) { return std::ranges::binary_search(task.guard, choice); });
  }
  return absl::OkStatus();
}

// Stays with one guard for as long as it can, so that there are few runs, and otherwise follows the
// file. Outer guards go first, so that a branch starts only when all its inputs are there.
absl::StatusOr<std::vector<int>> Scheduler::Sort() {
  std::map<std::pair<size_t, Guard>, std::set<int>> ready;
  const auto make_ready = [&](int task) {
    absl::Status found = FindGuard(tasks_[task]);
    ready[{tasks_[task].guard.size(), tasks_[task].guard}].insert(task);
    return found;
  };
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    if (tasks_[task].waiting == 0) PD_RETURN_IF_ERROR(make_ready(task));
  }
  std::vector<int> order;
  while (!ready.empty()) {
    const auto alike = ready.begin();
    while (!alike->second.empty()) {
      order.push_back(alike->second.extract(alike->second.begin()).value());
      for (const int reader : tasks_[order.back()].readers) {
        if (--tasks_[reader].waiting == 0) PD_RETURN_IF_ERROR(make_ready(reader));
      }
    }
    ready.erase(alike);
  }
  for (const Task& task : tasks_) {
    if (task.waiting == 0 || !task.item.is_loop) continue;
    return Invalid(Label(task), " cannot start: a loop's input depends on its own results");
  }
  return order;
}

void Scheduler::MarkCondition(const Frame& frame, const std::vector<int>& order) {
  if (!frame.condition) return;
  tasks_[task_of_[*frame.condition]].feeds_condition = true;
  for (const int task : std::views::reverse(order)) {
    if (!tasks_[task].feeds_condition) continue;
    for (const Edge need : tasks_[task].needs) {
      if (TaskOf(need) != kNone) tasks_[TaskOf(need)].feeds_condition = true;
    }
  }
}

std::optional<Guard> Scheduler::WithinLoop(const Guard& guard) const {
  Guard within;
  for (const int number : guard) {
    const Choice& choice = schedule_.choices[number];
    if (choice.selector.vertex != frames_.frames[frame_].condition) {
      within.push_back(number);
    } else if (choice.way == 0) {
      return std::nullopt;
    }
  }
  return within;
}

void Scheduler::FormRuns(const std::vector<int>& order, FrameSchedule& runs) {
  runs.condition.reserve(order.size());  // Tasks point at their runs.
  runs.body.reserve(order.size());
  for (const int number : order) {
    Task& task = tasks_[number];
    std::optional<Guard> guard = WithinLoop(task.guard);
    if (!guard) continue;
    std::vector<Run>& part = task.feeds_condition ? runs.condition : runs.body;
    if (part.empty() || part.back().guard != *guard) part.push_back({*std::move(guard)});
    part.back().items.push_back(task.item);
    task.run = &part.back();
  }
}

void Scheduler::AddExports(const std::vector<int>& order) {
  std::set<Edge> exported;
  const auto read = [&](Edge edge, const Run* reader) {
    Run* maker = TaskOf(edge) == kNone ? nullptr : tasks_[TaskOf(edge)].run;
    if (maker == nullptr || maker == reader || maker->guard.empty()) return;
    if (exported.insert(edge).second) maker->exports.push_back(edge);
  };
  for (const int task : order) {
    for (const Edge need : tasks_[task].needs) read(need, tasks_[task].run);
  }
  for (const Edge selector : selectors_) read(selector, nullptr);
}

absl::Status Scheduler::CheckAlwaysAlive(Edge edge) {
  PD_ASSIGN_OR_RETURN(const Guard guard, GuardOf(edge));
  if (WithinLoop(guard) == Guard()) return absl::OkStatus();
  return Invalid(wiring_.vertices[edge.vertex].Label(),
                 " must always have a value, but lies in a branch that no Merge ends");
}

absl::Status Scheduler::Order(int frame) {
  frame_ = frame;
  tasks_.clear();
  selectors_.clear();
  const Frame& nodes = frames_.frames[frame];
  AddTasks(nodes);
  PD_ASSIGN_OR_RETURN(const std::vector<int> order, Sort());
  MarkCondition(nodes, order);
  FormRuns(order, schedule_.runs[frame]);
  AddExports(order);

  if (nodes.condition) PD_RETURN_IF_ERROR(CheckAlwaysAlive({*nodes.condition, 0}));
  for (const LoopState& state : nodes.states) PD_RETURN_IF_ERROR(CheckAlwaysAlive(state.next));
  if (frame != 0) return absl::OkStatus();
  for (const Edge result : wiring_.results) PD_RETURN_IF_ERROR(CheckAlwaysAlive(result));
  for (int vertex = 0; vertex < std::ssize(wiring_.vertices); ++vertex) {
    const int task = TaskOf({vertex, 0});
    const Kind kind = wiring_.vertices[vertex].kind;
    schedule_.is_unconditional.push_back(task != kNone && tasks_[task].guard.empty() &&
                                         kind != Kind::kSwitch && kind != Kind::kSwitchN);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Schedule> MakeSchedule(const Wiring& wiring) {
  Schedule schedule;
  PD_ASSIGN_OR_RETURN(schedule.frames, FindFrames(wiring));
  schedule.runs.resize(schedule.frames.frames.size());
  Scheduler scheduler(wiring, schedule);
  for (int frame = 0; frame < std::ssize(schedule.runs); ++frame) {
    PD_RETURN_IF_ERROR(scheduler.Order(frame));
  }
  return schedule;
}

}  // namespace predictd::tensorflow
