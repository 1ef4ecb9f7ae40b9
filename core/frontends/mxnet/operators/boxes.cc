// Operators on bounding boxes, from which Gluon's detectors are built.
#include <algorithm>
#include <array>
#include <limits>

#include "core/frontends/mxnet/operators/box_formulas.h"
#include "core/graph/spatial.h"

namespace predictd::mxnet {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool ReadIsCentered(Attributes& attributes, std::string_view key, std::string_view fallback) {
  return attributes.Choice(key, {"corner", "center"}, fallback) == "center";
}

// As [B, R, C], where B stands for any number of leading axes.
Value AsMatrices(Value x) {
  if (x.rank() < 2) {
    return x.builder().Fail(Invalid("expected data with at least 2 axes, found ", x.shape()));
  }
  return Reshape(x, {x.shape().Product(0, x.rank() - 2), x.dim(-2), x.dim(-1)});
}

Shape WithoutLastAxis(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

struct BoxNms {
  explicit BoxNms(Attributes& attributes)
      : overlap(attributes.Float("overlap_thresh", 0.5)),
        least_score(attributes.Float("valid_thresh", 0)),
        top(attributes.Int("topk", -1)),
        box_column(attributes.Int("coord_start", 2)),
        score_column(attributes.Int("score_index", 1)),
        class_column(attributes.Int("id_index", -1)),
        background(attributes.Int("background_id", -1)),
        ignores_classes(attributes.Bool("force_suppress", false) || class_column < 0),
        takes_centers(ReadIsCentered(attributes, "in_format", "corner")),
        gives_centers(ReadIsCentered(attributes, "out_format", "corner")) {
    const auto is_in_box = [&](int64_t at) { return at >= box_column && at < box_column + 4; };
    if (box_column < 0 || score_column < 0 || is_in_box(score_column) || is_in_box(class_column) ||
        class_column == score_column) {
      attributes.Fail(Invalid("coord_start ", box_column, ", score_index ", score_column,
                              " and id_index ", class_column, " must name separate columns"));
    }
  }

  Value Field(Value rows, int64_t column) const { return RemoveAxis(Columns(rows, column), 2); }

  Value IsCandidate(Value rows) const {
    const Value is_likely = Field(rows, score_column) > least_score;
    if (class_column < 0) return is_likely;
    const Value classes = Field(rows, class_column);
    return Both(is_likely, Not(Equal(classes, ScalarLike(rows, static_cast<double>(background)))));
  }

  // MXNet tells unused rows by a negative first coordinate, and so passes over real ones too.
  Value ChangeFormat(Value rows) const {
    const Value old = Columns(rows, box_column, 4);
    const Value changed =
        gives_centers ? Boxes::FromCorners(old).Centers() : Boxes::FromCenters(old).Corners();
    return JoinColumns({Columns(rows, 0, box_column), Select(Columns(old, 0) < 0, old, changed),
                        Columns(rows, box_column + 4, rows.dim(2) - box_column - 4)});
  }

  Value operator()(const Call& in) const {
    const Value all = AsMatrices(in[0]);
    const int64_t width = std::max({box_column + 3, score_column, class_column}) + 1;
    if (all.dim(2) < width) return in.Fail("expected boxes of at least ", width, " numbers");
    if (top == 0) return in[0];
    const int64_t count = top < 0 ? all.dim(1) : std::min(top, all.dim(1));
    const Value scores = Where(IsCandidate(all), Field(all, score_column), -kInfinity);
    const Value rows = TakeRows(all, TopIndices(scores, 1, count, /*descending=*/true));

    const Value boxes = Columns(rows, box_column, 4);
    const Value classes = ignores_classes
                              ? Full(in.builder(), {DType::kInt64, {all.dim(0), count}}, 0)
                              : Field(rows, class_column);
    const Value survives =
        SuppressOverlaps(takes_centers ? Boxes::FromCenters(boxes).Corners() : boxes, classes,
                         IsCandidate(rows), {.threshold = overlap});
    Value kept = Compact(rows, survives);
    if (takes_centers != gives_centers) kept = ChangeFormat(kept);
    return Reshape(Pad(kept, 1, {.after = all.dim(1) - count, .value = -1}), in[0].shape());
  }

  double overlap;
  double least_score;
  int64_t top;
  int64_t box_column;
  int64_t score_column;
  int64_t class_column;
  int64_t background;
  bool ignores_classes;
  bool takes_centers;
  bool gives_centers;
};

Layer BoxNmsLayer(Attributes& attributes) {
  return {.lower = BoxNms(attributes), .hints = KeepShape()};
}

Layer BoxIou(Attributes& attributes) {
  const bool is_centered = ReadIsCentered(attributes, "format", "corner");
  const auto lower = [=](const Call& in) {
    if (in[0].dim(-1) != 4 || in[1].dim(-1) != 4) {
      return in.Fail("expected boxes of 4 numbers on the last axis");
    }
    const auto corners = [&](Value boxes) {
      const Value list = Reshape(boxes, {boxes.shape().elements() / 4, 4});
      return is_centered ? Boxes::FromCenters(list).Corners() : list;
    };
    Shape shape = WithoutLastAxis(in[0].shape());
    shape.insert(shape.end(), in[1].shape().begin(), in[1].shape().end() - 1);
    return AtLeastVector(Reshape(Overlap(InsertAxis(corners(in[0]), 1), corners(in[1])), shape));
  };
  const auto output = [](PartialShapes inputs) -> PartialShape {
    if (!FindAxis(inputs[0], 1) || !FindAxis(inputs[1], 1)) return std::nullopt;
    Shape shape = WithoutLastAxis(*inputs[0]);
    shape.insert(shape.end(), inputs[1]->begin(), inputs[1]->end() - 1);
    return shape;
  };
  return {.lower = lower, .hints = {.output = output}};
}

Layer BoxDecode(Attributes& attributes) {
  const std::array scales = {attributes.Float("std0", 1), attributes.Float("std1", 1),
                             attributes.Float("std2", 1), attributes.Float("std3", 1)};
  const double limit = attributes.Float("clip", -1);
  const bool is_centered = ReadIsCentered(attributes, "format", "center");
  const Shape shape = {kOpen, kOpen, 4};

  const auto lower = [=](const Call& in) {
    Value offsets = Fitted(in[0], "data", shape) * Numbers(in.builder(), scales);
    if (limit > 0) {
      offsets = Apply(ops::BinaryKind::kMinimum, offsets,
                      Numbers(in.builder(), std::array{kInfinity, kInfinity, limit, limit}));
    }
    const Value anchors = in.Shaped(1, {1, offsets.dim(1), 4});
    return (is_centered ? Boxes::FromCenters(anchors) : Boxes::FromCorners(anchors))
        .Moved(offsets)
        .Corners();
  };
  return {.lower = lower, .hints = FixedHints(shape, {shape, Shape{1, kOpen, 4}})};
}

Layer BoxEncode(Attributes& /*none*/) {
  const Shape boxes = {kOpen, kOpen, 4};
  const auto lower = [boxes](const Call& in) -> Results {
    const Value anchors = Fitted(in[2], "anchors", boxes);
    const Shape each = {anchors.dim(0), anchors.dim(1)};
    const Value is_positive = in.Shaped(0, each) > 0.5;
    const Value matches = InsertAxis(Where(is_positive, in.Shaped(1, each), 0), 2);
    const Value targets = GatherElements(Fitted(in[3], "refs", boxes.With(0, each[0])), matches, 1,
                                         ops::IndexMode::kRefuse);
    const Value offsets = Boxes::FromCorners(anchors).OffsetsTo(Boxes::FromCorners(targets));
    const Value mask = InsertAxis(is_positive, 2);
    return {Where(mask, (offsets - in.Shaped(4, {4})) / in.Shaped(5, {4}), 0),
            Broadcast(Cast(mask, DType::kFloat32), anchors.shape())};
  };
  const Shape matrix(2, kOpen);
  return {.lower = lower,
          .hints = FixedHints(boxes, {matrix, matrix, boxes, boxes, Shape{4}}),
          .output_count = 2};
}

Layer BipartiteMatching(Attributes& attributes) {
  const double sign = attributes.Bool("is_ascend", false) ? -1 : 1;
  const double threshold = attributes.Float("threshold");
  const int64_t top = attributes.Int("topk", -1);
  // MXNet stops only once it has gone past `topk`.
  const int64_t max_pairs = top > 0 ? top + 1 : std::numeric_limits<int64_t>::max();

  const auto lower = [=](const Call& in) -> Results {
    const Matching matching = MatchGreedily(AsMatrices(in[0]) * sign, threshold * sign, max_pairs);
    if (!in.builder().ok()) return in[0];
    const auto shaped = [&](Value partners) {
      const Shape shape = WithoutLastAxis(in[0].shape()).With(in[0].rank() - 2, partners.dim(1));
      return Reshape(Cast(partners, in[0].dtype()), shape);
    };
    return {shaped(matching.of_rows), shaped(matching.of_columns)};
  };
  const auto output = [](PartialShapes inputs) {
    return FindAxis(inputs[0], 1) ? PartialShape(WithoutLastAxis(*inputs[0])) : std::nullopt;
  };
  return {.lower = lower, .hints = {.output = output}, .output_count = 2};
}

constexpr Slot kDataAnchors[] = {{"data"}, {"anchors"}};
constexpr Slot kEncodeSlots[] = {{"samples"}, {"matches"}, {"anchors"},
                                 {"refs"},    {"means"},   {"stds"}};

using enum Category;

constexpr Operator kRows[] = {
    {"_contrib_box_nms", "_contrib_box_non_maximum_suppression _npx_box_nms", kDetection,
     "Sorts boxes by score, and drops those that overlap a better one.", kData, BoxNmsLayer,
     kFirstOfTwo},
    {"_contrib_box_iou", "_npx_box_iou", kDetection,
     "The intersection over union of each pair of boxes.", kLhsRhs, BoxIou},
    {"_contrib_box_decode", "_npx_box_decode", kDetection, "Moves anchors by predicted offsets.",
     kDataAnchors, BoxDecode},
    {"_contrib_box_encode", "_npx_box_encode", kDetection,
     "The offsets from anchors to the boxes that they are matched with.", kEncodeSlots, BoxEncode},
    {"_contrib_bipartite_matching", "_npx_bipartite_matching", kDetection,
     "Pairs rows with columns, best score first.", kData, BipartiteMatching, kPlainNames,
     kZeroGradient},
};

}  // namespace

std::span<const Operator> BoxOperators() { return kRows; }

}  // namespace predictd::mxnet
