#include "core/backends/cpu/products/attention.h"

#include <algorithm>

#include "core/backends/cpu/elementwise.h"
#include "core/backends/cpu/interruption.h"
#include "core/backends/cpu/line_math.h"
#include "core/backends/cpu/products/panels.h"
#include "core/backends/cpu/products/work_split.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

// A stack of matrices as it lies in memory.
struct Stack {
  Shape shape;
  Shape strides;

  int64_t rows() const { return shape[shape.rank() - 2]; }
  int64_t columns() const { return shape.back(); }
  int64_t row_step() const { return strides[shape.rank() - 2]; }
  int64_t column_step() const { return strides.back(); }

  void Transpose() {
    std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
    std::iter_swap(strides.rbegin(), strides.rbegin() + 1);
  }

  // Of the matrix that is broadcast to number `index` of `result`.
  int64_t Offset(const Stack& result, int64_t index) const {
    int64_t offset = 0;
    for (int back = 3; back <= shape.rank(); ++back) {
      const int64_t size = result.shape[result.shape.rank() - back];
      if (shape[shape.rank() - back] > 1) offset += index % size * strides[shape.rank() - back];
      index /= size;
    }
    return offset;
  }

  MatrixView Matrix(const float* data, const Stack& result, int64_t index) const {
    return {data + Offset(result, index), rows(), columns(), row_step(), column_step()};
  }
};

// Inputs: the first product's, then the values, then the chain's from its second on.
struct Attention {
  Stack queries;
  Stack keys;
  Stack values;
  Stack result;
  ops::Epilogue epilogue;  // The first product's.
  ChainOnValues chain;     // Or null.
  int64_t bands = 1;       // Of each head's queries.

  int64_t heads() const { return result.shape.Product(0, result.shape.rank() - 2); }
  int64_t key_floats() const { return PackedFloats(keys.rows(), keys.columns()); }
  int64_t value_floats() const { return PackedFloats(values.rows(), values.columns()); }
  // As many as keep the scores in the L1 cache, unless that is too few to reuse the keys.
  int64_t pass_rows() const {
    constexpr int64_t kScores = 4 << 10;
    return std::min(std::clamp<int64_t>(kScores / keys.columns(), 24, kMaxPassRows), result.rows());
  }
  size_t thread_bytes() const {
    return Aligned((key_floats() + value_floats() + pass_rows() * keys.columns()) * sizeof(float));
  }

  // Every item packs its keys and values, and every thread has room for them.
  bool IsWorthPacking() const {
    constexpr int64_t kCachedFloats = 64 << 10;
    constexpr int64_t kMinRows = 8;
    constexpr int64_t kAffordableFloats = 16 << 20;
    const int64_t packed = key_floats() + value_floats();
    const int64_t spared_scores = heads() * result.rows() * keys.columns();
    return packed <= kCachedFloats ||
           (result.rows() >= kMinRows &&
            packed * ThreadCount() <= std::max(kAffordableFloats, spared_scores));
  }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelEach(heads() * bands, [&](int64_t item, int thread) {
      auto* scratch = reinterpret_cast<float*>(buffers.MemoryOf(thread));
      const int64_t head = item / bands;
      PackPanels(keys.Matrix(buffers.in(1), result, head), scratch);
      PackPanels(values.Matrix(buffers.in(epilogue.input_count()), result, head),
                 scratch + key_floats());
      const Range band = PartOf({0, result.rows()}, item % bands, bands);
      const int64_t passes = DivideUp(band.size(), pass_rows());
      for (int64_t pass = 0; pass < passes && !IsInterrupted(); ++pass) {
        Attend(buffers, head, PartOf(band, pass, passes), scratch);
      }
    });
    return absl::OkStatus();
  }

  void Attend(const Buffers& buffers, int64_t head, Range rows, float* scratch) const {
    const int64_t length = keys.columns();
    const int64_t first_score = (head * result.rows() + rows.begin) * length;
    const float* residual = ResidualOf(epilogue, buffers);
    float* scores = scratch + key_floats() + value_floats();
    const EvenRows query_rows(rows.size(), queries.row_step());
    const EvenRows score_rows(rows.size(), length);
    const EvenRows result_rows(rows.size(), result.row_step());
    Multiply({buffers.in(0) + queries.Offset(result, head) + rows.begin * queries.row_step(),
              query_rows.offsets(), kOneRun, queries.columns()},
             {scratch, length}, {0, PanelCount(length)},
             {.data = scores,
              .rows = score_rows.offsets().data(),
              .bias = BiasOf(epilogue, buffers),
              .residual = residual != nullptr ? residual + first_score : nullptr,
              .activation = Activation::Of(epilogue.activation)});
    if (chain) {
      chain(buffers.inputs.subspan(epilogue.input_count()), first_score, rows.size() * length,
            scores);
    }
    for (const int64_t row : score_rows.offsets()) {
      SoftmaxLine(scores + row, scores + row, length, /*log=*/false);
    }
    Multiply({scores, score_rows.offsets(), kOneRun, length},
             {scratch + key_floats(), values.columns()}, {0, PanelCount(values.columns())},
             {buffers.out() + result.Offset(result, head) + rows.begin * result.row_step(),
              result_rows.offsets().data()});
  }
};

// Walks back from the last node, and collects those that it passes.
class Matcher {
 public:
  Matcher(const KernelRequest& request, std::span<const int> uses)
      : request_(request), graph_(request.graph), uses_(uses) {}

  std::optional<Fusion> Match() && {
    const Node* mix = MatchResult();
    const Node* score = mix != nullptr ? MatchWeighting(*mix) : nullptr;
    if (score == nullptr) return std::nullopt;
    const ops::MatMul& scoring = *score->As<ops::MatMul>();
    attention_.epilogue = scoring.epilogue;
    fusion_.inputs.insert(fusion_.inputs.begin(), mix->inputs[1]);
    fusion_.inputs.insert(fusion_.inputs.begin(), score->inputs.begin(), score->inputs.end());
    attention_.queries = ReadThrough(fusion_.inputs[0], false, /*needs_whole_rows=*/true);
    attention_.keys = ReadThrough(fusion_.inputs[1], scoring.transpose_b, false);
    attention_.values = ReadThrough(fusion_.inputs[score->inputs.size()],
                                    mix->As<ops::MatMul>()->transpose_b, false);
    if (!attention_.IsWorthPacking()) return std::nullopt;

    const int64_t wanted = DivideUp(ThreadCount() > 1 ? 2 * ThreadCount() : 1, attention_.heads());
    attention_.bands =
        std::min(wanted, DivideUp(mix->type.shape.rbegin()[1], attention_.pass_rows()));
    fusion_.kernel.thread_bytes = attention_.thread_bytes();
    fusion_.kernel.run = std::move(attention_);
    return std::move(fusion_);
  }

 private:
  // The node's op, if it is of that kind and may become part of the fusion, which it then does.
  template <typename Kind>
  const Kind* Absorb(NodeId id) {
    const Kind* op = graph_[id].As<Kind>();
    if (op == nullptr || uses_[id] != 1 || !NeedsKernel(graph_[id])) return nullptr;
    fusion_.absorbed.push_back(id);
    return op;
  }

  // Gives the last product.
  const Node* MatchResult() {
    const Node* node = &request_.node;
    if (node->type.dtype != DType::kFloat32) return nullptr;
    const auto* transpose = node->As<ops::Transpose>();
    if (transpose == nullptr && !node->As<ops::MatMul>()) return nullptr;
    const Shape strides = RowMajorStrides(node->type.shape);
    attention_.result = {node->type.shape, strides};
    if (transpose != nullptr) {
      if (!Absorb<ops::MatMul>(node->inputs[0])) return nullptr;
      node = &graph_[node->inputs[0]];
      attention_.result.shape = node->type.shape;
      for (int axis = 0; axis < strides.rank(); ++axis) {
        attention_.result.strides[transpose->order[axis]] = strides[axis];
      }
    }
    const ops::MatMul& op = *node->As<ops::MatMul>();
    const bool is_bare = !op.transpose_a && node->inputs.size() == 2 && !op.epilogue.activation;
    return is_bare && attention_.result.column_step() == 1 ? node : nullptr;
  }

  // Gives the first product.
  const Node* MatchWeighting(const Node& mix) {
    const Node& weights = graph_[mix.inputs[0]];
    const Shape& shape = weights.type.shape;
    const auto* softmax = Absorb<ops::Softmax>(mix.inputs[0]);
    if (softmax == nullptr || softmax->log || softmax->axis != shape.rank() - 1 ||
        shape.With(shape.rank() - 1, mix.type.shape.back()) != mix.type.shape) {
      return nullptr;
    }
    NodeId source = weights.inputs[0];
    if (const auto* chain = Absorb<ops::Chain>(source)) {
      if (chain->stored_as) return nullptr;
      const NodeIds& inputs = graph_[source].inputs;
      attention_.chain = MakeChainOnValues(*chain, request_.For(source));
      fusion_.inputs.assign(inputs.begin() + 1, inputs.end());
      source = inputs[0];
    }
    const auto* scoring = Absorb<ops::MatMul>(source);
    const Node& score = graph_[source];
    // Constant keys are a dense layer's weights, which are better packed once.
    const bool suits = scoring != nullptr && !scoring->transpose_a && score.type == weights.type &&
                       graph_[score.inputs[0]].type.bytes() > 0 &&
                       !graph_[score.inputs[1]].is_constant();
    return suits ? &score : nullptr;
  }

  // Moves `id` past a transpose if it can.
  Stack ReadThrough(NodeId& id, bool is_transposed, bool needs_whole_rows) {
    const Node& node = graph_[id];
    Stack stack{node.type.shape, RowMajorStrides(node.type.shape)};
    const auto* transpose = node.As<ops::Transpose>();
    const int last = stack.shape.rank() - 1;
    if (transpose != nullptr && (!needs_whole_rows || transpose->order[last] == last) &&
        Absorb<ops::Transpose>(id)) {
      id = node.inputs[0];
      const Shape stored = RowMajorStrides(graph_[id].type.shape);
      for (int axis = 0; axis <= last; ++axis) stack.strides[axis] = stored[transpose->order[axis]];
    }
    if (is_transposed) stack.Transpose();
    return stack;
  }

  const KernelRequest& request_;
  const Graph& graph_;
  std::span<const int> uses_;
  Attention attention_;
  Fusion fusion_;
};

}  // namespace

MaybeFusion FuseAttention(const KernelRequest& request, std::span<const int> uses) {
  return Matcher(request, uses).Match();
}

}  // namespace predictd::cpu
