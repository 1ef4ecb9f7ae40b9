// The optimising passes, in the order in which a back end runs them. None evaluates anything: what
// they fold becomes a constant expression, which the back end computes once for the whole model.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/graph/graph.h"

namespace predictd {

// Moves the Transpose that follows a Conv or Pool down the graph until it meets its inverse. So a
// channels-last model, which has a pair around every layer, keeps only those at its ends.
absl::StatusOr<Graph> SinkTransposes(Graph graph);

// Drops ops that change nothing, and joins neighbouring reshapes and clips.
absl::StatusOr<Graph> Simplify(Graph graph);

// Puts one op in place of a GELU or a layer normalisation that a model spells out in arithmetic.
absl::StatusOr<Graph> RecogniseFormulas(Graph graph);

// Moves what follows a Conv or MatMul into it: a constant scale and shift for each channel (a bias
// or a BatchNorm) into its weights and bias, then a residual sum, then an activation that
// `can_fuse` accepts.
absl::StatusOr<Graph> FuseEpilogues(Graph graph,
                                    absl::FunctionRef<bool(const ops::Unary&)> can_fuse);

// Where only 1x1 convolutions with stride 2 read a convolution, as between the stages of many
// residual networks, moves the stride up into it. Three quarters of its pixels were never used.
absl::StatusOr<Graph> SkipUnreadPixels(Graph graph);

// Runs each float32 Conv and MatMul on tensors of `half`, which is float16 or bfloat16. Pooling and
// the ops that only move elements follow suit where they lie next to one. All other arithmetic, and
// the graph's inputs and outputs, stay in float32.
absl::StatusOr<Graph> LowerPrecision(Graph graph, DType half);

enum class BlockSizes : uint8_t {
  kFixed,        // An image may have several blocks.
  kAllChannels,  // It has one, so it is channels-last.
};

struct ConvBlocks {
  int input = ops::kPlain;
  int output = ops::kPlain;
};
using ChooseBlocks = absl::FunctionRef<ConvBlocks(const ops::Conv&, const Shape& weights)>;

// Gives each Conv the layouts that `choose` asks for, and keeps its result blocked through pooling,
// element-wise ops, slices and joins, so that nothing is reordered between layers.
absl::StatusOr<Graph> BlockChannels(Graph graph, ChooseBlocks choose,
                                    BlockSizes sizes = BlockSizes::kFixed);

// Joins runs of float32 element-wise ops into Chains.
absl::StatusOr<Graph> FuseChains(Graph graph);

// Lets Chains read and write half precision themselves, in place of the Casts around them.
absl::StatusOr<Graph> FuseCasts(Graph graph);

}  // namespace predictd
