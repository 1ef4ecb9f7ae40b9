// The anchors, detections and training targets of the original SSD.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "core/frontends/mxnet/operators/box_formulas.h"
#include "core/graph/spatial.h"

namespace predictd::mxnet {
namespace {

using ops::IndexMode;
using ops::ReduceKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value ClipToImage(Value boxes) { return Apply(ops::Unary{ops::UnaryKind::kClip, 0, 1}, boxes); }

// As many numbers as `fallback` has.
std::vector<double> ReadLike(Attributes& attributes, std::string_view key,
                             const std::vector<double>& fallback) {
  std::vector<double> numbers = attributes.Floats(key, fallback);
  if (numbers.size() == fallback.size()) return numbers;
  attributes.Fail(Invalid("attribute '", key, "': expected ", fallback.size(), " numbers, found ",
                          numbers.size()));
  return fallback;
}

std::vector<double> ReadVariances(Attributes& attributes) {
  return ReadLike(attributes, "variances", {0.1, 0.1, 0.2, 0.2});
}

// The width and the height of each anchor on a square image: every size with the first ratio, and
// then the first size with the other ratios.
std::vector<double> ReadAnchorSizes(Attributes& attributes) {
  const std::vector<double> sizes = attributes.Floats("sizes", {{1.0}});
  const std::vector<double> ratios = attributes.Floats("ratios", {{1.0}});
  std::vector<double> sides;
  if (sizes.empty() || ratios.empty()) {
    attributes.Fail(Invalid("expected at least one size and one ratio"));
    return sides;
  }
  const auto add = [&](double size, double ratio) {
    sides.insert(sides.end(), {size * std::sqrt(ratio), size / std::sqrt(ratio)});
  };
  for (const double size : sizes) add(size, ratios[0]);
  for (const double ratio : std::span(ratios).subspan(1)) add(sizes[0], ratio);
  return sides;
}

Layer MultiBoxPrior(Attributes& attributes) {
  const std::vector<double> sides = ReadAnchorSizes(attributes);
  const bool clips = attributes.Bool("clip", false);
  // Both are given as (y, x).
  const std::vector<double> steps = ReadLike(attributes, "steps", {-1, -1});
  const std::vector<double> offsets = ReadLike(attributes, "offsets", {0.5, 0.5});
  const bool has_steps = steps[0] > 0 && steps[1] > 0;

  const auto lower = [=](const Call& in) {
    GraphBuilder& builder = in.builder();
    const int64_t count = std::ssize(sides) / 2;
    const Shape cells = {in[0].dim(2), in[0].dim(3), 1, 1};
    const auto centers = [&](int axis) {
      const double step = has_steps ? steps[axis] : 1 / static_cast<double>(cells[axis]);
      const Value line = (Ramp(builder, cells[axis]) + offsets[axis]) * step;
      return Broadcast(Reshape(line, Shape(4, 1).With(axis, cells[axis])), cells);
    };
    const double aspect = static_cast<double>(cells[0]) / static_cast<double>(cells[1]);
    const Value sizes =
        Reshape(Numbers(builder, sides), {count, 2}) * Numbers(builder, std::array{aspect, 1.0});
    const Value corners = Boxes{JoinColumns({centers(1), centers(0)}), sizes}.Corners();
    return Reshape(clips ? ClipToImage(corners) : corners, {1, corners.shape().elements() / 4, 4});
  };
  return {.lower = lower, .hints = FixedHints(Shape{1, kOpen, 4}, {Shape(4, kOpen)})};
}

// A detection is a row of its class, its score and its corners.
struct MultiBoxDetection {
  explicit MultiBoxDetection(Attributes& attributes)
      : clips(attributes.Bool("clip", true)),
        least_score(attributes.Float("threshold", 0.01)),
        overlap(attributes.Float("nms_threshold", 0.5)),
        ignores_classes(attributes.Bool("force_suppress", false)),
        variances(ReadVariances(attributes)),
        top(attributes.Int("nms_topk", -1)) {
    attributes.Ignore({"background_id"});  // MXNet always takes class 0 for the background.
  }

  // Sorts the best, and marks the suppressed and the rest with a class of -1 where they lie.
  Value Suppress(Value rows) const {
    const int64_t total = rows.dim(1);
    const int64_t count = top > 0 ? std::min(top, total) : total;
    const Value scores = Where(Columns(rows, 0) >= 0, Columns(rows, 1), -kInfinity);
    const Value best =
        TakeRows(rows, TopIndices(RemoveAxis(scores, 2), 1, count, /*descending=*/true));
    const Value classes = RemoveAxis(Columns(best, 0), 2);
    const Value survives =
        SuppressOverlaps(Columns(best, 2, 4), ignores_classes ? classes * 0 : classes, classes >= 0,
                         {.threshold = overlap, .inclusive = true});
    const Value marks = Pad(Where(survives, classes, -1), 1, {.after = total - count, .value = -1});
    const Value all = Concat(std::array{best, Slice(rows, 1, count, total - count)}, 1);
    return JoinColumns({InsertAxis(marks, 2), Columns(all, 1, 5)});
  }

  Value operator()(const Call& in) const {
    const Value probabilities = Fitted(in[0], "cls_prob", Shape(3, kOpen));
    const int64_t batch = probabilities.dim(0);
    const int64_t count = probabilities.dim(2);
    if (probabilities.dim(1) < 2) return in.Fail("expected a class besides the background");
    const Value offsets = Reshape(in.Shaped(1, {batch, 4 * count}), {batch, count, 4});
    const Value corners = Boxes::FromCorners(in.Shaped(2, {1, count, 4}))
                              .Moved(offsets * Numbers(in.builder(), variances))
                              .Corners();
    const Value objects = Slice(probabilities, 1, 1, probabilities.dim(1) - 1);
    const Value classes = TopIndices(objects, 1, 1, /*descending=*/true);
    const Value scores = RemoveAxis(GatherElements(objects, classes, 1, IndexMode::kClamp), 1);
    const Value rows = JoinColumns({Reshape(Cast(classes, DType::kFloat32), {batch, count, 1}),
                                    InsertAxis(scores, 2), clips ? ClipToImage(corners) : corners});
    const Value found = Compact(rows, Both(scores >= least_score, scores > -1));
    return overlap > 0 && overlap <= 1 ? Suppress(found) : found;
  }

  bool clips;
  double least_score;
  double overlap;
  bool ignores_classes;
  std::vector<double> variances;
  int64_t top;
};

Layer MultiBoxDetectionLayer(Attributes& attributes) {
  return {.lower = MultiBoxDetection(attributes),
          .hints = FixedHints(Shape{kOpen, kOpen, 6},
                              {Shape(3, kOpen), Shape(2, kOpen), Shape{1, kOpen, 4}})};
}

// A label is a row of its class and its corners. A class of -1 ends an image's labels.
struct MultiBoxTarget {
  explicit MultiBoxTarget(Attributes& attributes)
      : least_overlap(attributes.Float("overlap_threshold", 0.5)),
        ignored(attributes.Float("ignore_label", -1)),
        negatives_per_positive(attributes.Float("negative_mining_ratio", -1)),
        negative_overlap(attributes.Float("negative_mining_thresh", 0.5)),
        variances(ReadVariances(attributes)) {
    attributes.Ignore({"minimum_negative_samples"});  // As MXNet's CPU kernel does.
  }

  // Of the anchors far from every label, those that `logits` least take for background.
  Value HardNegatives(Value logits, Value is_positive, Value best_overlap) const {
    const Value is_eligible = Both(Not(is_positive), best_overlap < negative_overlap);
    const Value background = RemoveAxis(Slice(Softmax(logits, 1), 1, 0, 1), 1);
    const auto argsort = [](Value x) { return TopIndices(x, 1, x.dim(1), /*descending=*/false); };
    const Value ranks = Cast(argsort(argsort(Where(is_eligible, background, 2))), DType::kFloat32);
    const Value positives =
        Reduce(ReduceKind::kSum, Cast(is_positive, DType::kFloat32), {1}, /*keep_dims=*/true);
    const Value wanted = Apply(ops::UnaryKind::kFloor, positives * negatives_per_positive);
    return Both(is_eligible, ranks < wanted);
  }

  Results operator()(const Call& in) const {
    const Value anchors = Fitted(in[0], "anchor", {1, kOpen, 4});
    const Value labels = Fitted(in[1], "label", Shape(3, kOpen));
    const Value logits = Fitted(in[2], "cls_pred", {labels.dim(0), kOpen, anchors.dim(1)});
    const Value classes = RemoveAxis(Columns(labels, 0), 2);
    const Value is_end = Cast(Equal(classes, ScalarLike(classes, -1)), DType::kFloat32);
    const Value is_label = CumulativeSum(is_end, 1) < 1;
    const Value overlaps =  // [N, anchors, labels]
        Where(InsertAxis(is_label, 1),
              Overlap(InsertAxis(anchors, 2), InsertAxis(Columns(labels, 1, 4), 1)), -1);

    // Each label takes its best anchor, and then each other anchor its best label if that is close.
    const Value paired = MatchGreedily(overlaps, 1e-6, labels.dim(1)).of_rows;
    const Value nearest = RemoveAxis(TopIndices(overlaps, 2, 1, /*descending=*/true), 2);
    const Value best_overlap = Reduce(ReduceKind::kMaximum, overlaps, {2}, /*keep_dims=*/false);
    const Value is_close = best_overlap > (least_overlap > 0 ? least_overlap : kInfinity);
    const Value matches = Select(paired >= 0, paired, Where(is_close, nearest, -1));
    const Value is_positive = matches >= 0;
    const Value is_negative = negatives_per_positive > 0
                                  ? HardNegatives(logits, is_positive, best_overlap)
                                  : Columns(is_label, 0);

    const Value targets = TakeRows(labels, matches);
    const Value offsets =
        Boxes::FromCorners(anchors).OffsetsTo(Boxes::FromCorners(Columns(targets, 1, 4)));
    const Value mask = Broadcast(InsertAxis(is_positive, 2), offsets.shape());
    return {Flatten(Where(mask, offsets / Numbers(in.builder(), variances), 0), 1),
            Flatten(Cast(mask, DType::kFloat32), 1),
            Select(is_positive, RemoveAxis(Columns(targets, 0), 2) + 1,
                   Where(is_negative, ScalarLike(classes, 0), ignored))};
  }

  double least_overlap;
  double ignored;
  double negatives_per_positive;
  double negative_overlap;
  std::vector<double> variances;
};

Layer MultiBoxTargetLayer(Attributes& attributes) {
  return {.lower = MultiBoxTarget(attributes),
          .hints = FixedHints(Shape(2, kOpen), {Shape{1, kOpen, 4}, Shape(3, kOpen)}),
          .output_count = 3};
}

constexpr Slot kDetectionSlots[] = {{"cls_prob"}, {"loc_pred"}, {"anchor"}};
constexpr Slot kTargetSlots[] = {{"anchor"}, {"label"}, {"cls_pred"}};
constexpr std::string_view kTargetOutputs[] = {"loc_target", "loc_mask", "cls_target"};

using enum Category;

constexpr Operator kRows[] = {
    {"_contrib_MultiBoxPrior", "MultiBoxPrior _npx_multibox_prior", kDetection,
     "SSD's anchors for each pixel of a feature map.", kData, MultiBoxPrior, kPlainNames,
     kZeroGradient},
    {"_contrib_MultiBoxDetection", "MultiBoxDetection _npx_multibox_detection", kDetection,
     "Turns SSD's class probabilities and offsets into detections.", kDetectionSlots,
     MultiBoxDetectionLayer},
    {"_contrib_MultiBoxTarget", "MultiBoxTarget _npx_multibox_target", kDetection,
     "The offsets and classes that SSD is trained toward.", kTargetSlots, MultiBoxTargetLayer,
     kTargetOutputs},
};

}  // namespace

std::span<const Operator> MultiBoxOperators() { return kRows; }

}  // namespace predictd::mxnet
