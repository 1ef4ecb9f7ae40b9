#include <algorithm>

#include "core/backends/cpu/kernels.h"
#include "core/backends/cpu/products/panels.h"
#include "core/backends/cpu/products/work_split.h"
#include "core/backends/cpu/threads.h"
#include "core/backends/cpu/vector_math.h"

namespace predictd::cpu {
namespace {

using ops::BinaryKind;
using ops::CellKind;

constexpr ops::Unary kSigmoid{ops::UnaryKind::kSigmoid};
constexpr ops::Unary kTanh{ops::UnaryKind::kTanh};
constexpr ops::Unary kRelu{ops::UnaryKind::kRelu};

// Some units of one sequence at one step.
struct CellStep {
  int64_t units;
  int64_t gate_step;
  const float* input;  // The input's part of each gate.
  // The recurrent part with its bias, and with the input's unless the gate is a GRU's candidate. It
  // is worked on in place.
  float* gates;
  const float* carried;  // The last cells of an LSTM, or the last outputs of a GRU.
  float* cells;
  float* outputs;
};

void StepLstm(const CellStep& step) {
  const int64_t units = step.units;
  float* admit = step.gates;
  float* keep = admit + step.gate_step;
  float* fresh = keep + step.gate_step;
  float* emit = fresh + step.gate_step;
  for (float* gate : {admit, keep, emit}) ApplyToEach(kSigmoid, gate, gate, units);
  ApplyToEach(kTanh, fresh, fresh, units);
#pragma omp simd
  for (int64_t i = 0; i < units; ++i)
    step.cells[i] = keep[i] * step.carried[i] + admit[i] * fresh[i];
  ApplyToEach(kTanh, step.cells, fresh, units);
  ApplyToEach(BinaryKind::kMultiply, emit, fresh, step.outputs, units);
}

void StepGru(const CellStep& step) {
  const int64_t units = step.units;
  float* reset = step.gates;
  float* keep = reset + step.gate_step;
  float* fresh = keep + step.gate_step;
  for (float* gate : {reset, keep}) ApplyToEach(kSigmoid, gate, gate, units);
  const float* input = step.input + 2 * step.gate_step;
#pragma omp simd
  for (int64_t i = 0; i < units; ++i) fresh[i] = input[i] + reset[i] * fresh[i];
  ApplyToEach(kTanh, fresh, fresh, units);
#pragma omp simd
  for (int64_t i = 0; i < units; ++i) {
    step.outputs[i] = (1 - keep[i]) * fresh[i] + keep[i] * step.carried[i];
  }
}

void StepCell(CellKind cell, const CellStep& step) {
  if (cell == CellKind::kLstm) return StepLstm(step);
  if (cell == CellKind::kGru) return StepGru(step);
  ApplyToEach(cell == CellKind::kRelu ? kRelu : kTanh, step.gates, step.outputs, step.units);
}

// An input that is `count` matrices [columns, depth], each packed on its own. Constant ones are
// packed for the model, and others into scratch memory on every run.
struct Matrices {
  int input;
  int64_t count;
  int64_t columns;
  int64_t depth;
  const float* packed = nullptr;

  int64_t floats_each() const { return PackedFloats(depth, columns); }
  size_t scratch_bytes() const {
    return packed != nullptr ? 0 : Aligned(count * floats_each() * sizeof(float));
  }

  void Pack(const float* stored, float* to) const {
    for (int64_t i = 0; i < count; ++i) {
      PackPanels({stored + i * columns * depth, depth, columns, 1, depth}, to + i * floats_each());
    }
  }

  absl::Status PackIfConstant(const KernelRequest& request) {
    if (count == 0 || !request.CanPack(input)) return absl::OkStatus();
    PD_ASSIGN_OR_RETURN(
        packed, PackedInput(request, input, Fingerprint::Of(absl::string_view("gates"), count),
                            count * floats_each(),
                            [&](const float* stored, float* to) { Pack(stored, to); }));
    return absl::OkStatus();
  }

  const float* Panels(const Buffers& buffers, std::byte* scratch) const {
    if (packed != nullptr || count == 0) return packed;
    Pack(buffers.in(input), reinterpret_cast<float*>(scratch));
    return reinterpret_cast<float*>(scratch);
  }
};

// Each step reads its state where the step before wrote it, in the result. A thread takes all the
// gates of some units, so the team meets once in a step, or twice with a projection.
class Layer {
 public:
  Layer(const ops::Recurrence& op, const Shape& result, const Matrices& recur,
        const Matrices& project)
      : op_(op),
        steps_(result[0]),
        rows_(result[1]),
        state_size_(result[2]),
        units_(recur.columns),
        gate_size_(recur.count * units_),
        recur_(recur),
        project_(project),
        recur_split_({.rows = rows_,
                      .panels = PanelCount(units_),
                      .depth = recur.count * recur.depth,
                      .prepares_bands = true}),
        project_split_({rows_, PanelCount(project.columns), project.depth}) {}

  size_t scratch_bytes() const {
    return gate_bytes() + recur_.scratch_bytes() + project_.scratch_bytes();
  }

  absl::Status operator()(const Buffers& buffers) const {
    std::byte* spare = buffers.scratch + gate_bytes();
    const float* projection = project_.Panels(buffers, spare + recur_.scratch_bytes());
    Step step{.weights = recur_.Panels(buffers, spare),
              .bias = buffers.in(2),
              .gates = reinterpret_cast<float*>(buffers.scratch),
              .state = buffers.in(3)};
    for (int64_t done = 0; done < steps_; ++done, step.state = step.next) {
      const int64_t time = op_.reverse ? steps_ - 1 - done : done;
      step.input = buffers.in(0) + time * rows_ * gate_size_;
      step.next = buffers.out() + time * rows_ * state_size_;
      step.goes_backward = done % 2 == 1;
      ParallelEach(recur_split_.items(), [&](int64_t item, int /*thread*/) {
        SumGates(step, recur_split_.Rows(item), recur_split_.Panels(item));
        StepCells(step, recur_split_.Rows(item), recur_split_.Panels(item));
      });
      if (projection == nullptr) continue;
      ParallelEach(project_split_.items(), [&](int64_t item, int /*thread*/) {
        Project(step, projection, project_split_.Rows(item), project_split_.Panels(item));
      });
    }
    return absl::OkStatus();
  }

 private:
  struct Step {
    const float* weights;
    const float* bias;
    float* gates;  // Outputs that have yet to be projected are left at the start of their row.
    const float* state;
    const float* input = nullptr;
    float* next = nullptr;
    // Through the gates, so that it starts with the weights that are still in the cache.
    bool goes_backward = false;
  };

  size_t gate_bytes() const { return Aligned(rows_ * gate_size_ * sizeof(float)); }

  void SumGates(const Step& step, Range rows, Range panels) const {
    const EvenRows from(rows.size(), state_size_);
    const EvenRows to(rows.size(), gate_size_);
    for (int64_t turn = 0; turn < recur_.count; ++turn) {
      const int64_t gate = step.goes_backward ? recur_.count - 1 - turn : turn;
      const int64_t at = rows.begin * gate_size_ + gate * units_;
      const bool is_reset_first = op_.cell == CellKind::kGru && gate == 2;
      Multiply({step.state + rows.begin * state_size_, from.offsets(), kOneRun, recur_.depth},
               {step.weights + gate * recur_.floats_each(), units_}, panels,
               {.data = step.gates + at,
                .rows = to.offsets().data(),
                .bias = step.bias + gate * units_,
                .residual = is_reset_first ? nullptr : step.input + at});
    }
  }

  void StepCells(const Step& step, Range rows, Range panels) const {
    const int64_t first = panels.begin * PanelWidth();
    const int64_t units = std::min(panels.end * PanelWidth(), units_) - first;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t gate = row * gate_size_ + first;
      const int64_t output = row * state_size_ + first;
      const int64_t cell = output + state_size_ - units_;
      StepCell(op_.cell, {.units = units,
                          .gate_step = units_,
                          .input = step.input + gate,
                          .gates = step.gates + gate,
                          .carried = step.state + cell,
                          .cells = step.next + cell,
                          .outputs = project_.count > 0 ? step.gates + gate : step.next + output});
    }
  }

  void Project(const Step& step, const float* projection, Range rows, Range panels) const {
    const EvenRows from(rows.size(), gate_size_);
    const EvenRows to(rows.size(), state_size_);
    Multiply({step.gates + rows.begin * gate_size_, from.offsets(), kOneRun, units_},
             {projection, project_.columns}, panels,
             {step.next + rows.begin * state_size_, to.offsets().data()});
  }

  ops::Recurrence op_;
  int64_t steps_;
  int64_t rows_;
  int64_t state_size_;
  int64_t units_;
  int64_t gate_size_;
  Matrices recur_;
  Matrices project_;
  WorkSplit recur_split_;
  WorkSplit project_split_;
};

}  // namespace

absl::StatusOr<Kernel> KernelFor(const ops::Recurrence& op, const KernelRequest& request) {
  const Shape& weights = request.input(1).shape;
  const int64_t gates = ops::GateCount(op.cell);
  const int64_t units = weights[0] / gates;
  Matrices recur{.input = 1, .count = gates, .columns = units, .depth = weights[1]};
  Matrices project{.input = 4,
                   .count = request.node.inputs.size() == 5 ? 1 : 0,
                   .columns = weights[1],
                   .depth = units};
  PD_RETURN_IF_ERROR(recur.PackIfConstant(request));
  PD_RETURN_IF_ERROR(project.PackIfConstant(request));
  const Layer layer(op, request.node.type.shape, recur, project);
  return Kernel{.run = layer,
                .memory = {.scratch_bytes = layer.scratch_bytes()},
                .packed_input = recur.packed != nullptr ? recur.input : MemoryNeeds::kNone};
}

}  // namespace predictd::cpu
