// Non-maximum suppression. A box is any two opposite corners.
#include <algorithm>
#include <cmath>

#include "core/flow/sized.h"
#include "core/frontends/tensorflow/operators/rows.h"
#include "core/graph/fourier.h"

namespace predictd::tensorflow::operators {
namespace {

// Each step of soft suppression is two dozen nodes.
constexpr int64_t kMaxSoftSteps = 2048;

// The best boxes, in a number that does not depend on the data. The real ones come first.
struct Selection {
  Value numbers;
  Value scores;
  Value is_real;
};

int64_t KnownLimit(const Call& call, Value limit) {
  const int64_t known = call.KnownInt(limit);
  call.Require(known >= 0, "cannot keep ", known, " boxes");
  return known;
}

double KnownOverlap(const Call& call, Value threshold) {
  const double known = call.KnownFloat(threshold);
  call.Require(known >= 0 && known <= 1, "expected an overlap in [0, 1], found ", known);
  return known;
}

Value Pick(Value x, Value places) { return GatherElements(x, places, -1, IndexMode::kClamp); }

Selection SuppressHard(const Call& call, Value boxes, Value scores,
                       const flow::Suppression& options) {
  const flow::RankedBoxes ranked =
      flow::RankBoxes(call, WithRank(boxes, 3), WithRank(scores, 3), options);
  const Value is_kept = Flatten(ranked.is_kept, 0);
  const Value front =
      TopIndices(is_kept, 0, std::min(options.max_kept, scores.dim(0)), /*descending=*/true);
  const Value numbers = Pick(Flatten(ranked.order, 0), front);
  return {numbers, Pick(scores, numbers), Pick(is_kept, front)};
}

// Each box that is chosen lowers the scores of the rest, the more so the more they overlap it.
Selection SuppressSoftly(const Call& call, Value boxes, Value scores,
                         const flow::Suppression& options, double sigma) {
  const Value threshold = options.score_threshold.value_or(ScalarLike(scores, -INFINITY));
  int64_t steps = std::min(options.max_kept, scores.dim(0));
  if (steps > kMaxSoftSteps) {
    steps =
        std::min(steps, call.KnownInt(SumOver(Cast(Less(threshold, scores), DType::kInt64), {0})));
  }
  call.Require(steps <= kMaxSoftSteps, "soft suppression keeps at most ", kMaxSoftSteps,
               " boxes, found ", steps, " to keep");
  if (steps == 0) return SuppressHard(call, boxes, scores, {.max_kept = 0});

  const Value corners = Transpose(StopGradient(boxes), {1, 0});
  const Value low = Minimum(Slice(corners, 0, 0, 2), Slice(corners, 0, 2, 2));
  const Value high = Maximum(Slice(corners, 0, 0, 2), Slice(corners, 0, 2, 2));
  const auto area = [](Value sides) { return Reduce(ReduceKind::kProduct, sides, {0}, false); };
  const Value areas = area(high - low);
  const Value all = Iota(call.builder(), scores.dim(0));
  const Value gone = ScalarLike(scores, -INFINITY);
  std::vector<Value> numbers;
  std::vector<Value> chosen_scores;
  for (int64_t step = 0; step < steps; ++step) {
    const Value is_candidate = Less(threshold, scores);
    const Value left = Select(is_candidate, scores, gone);
    const Value best = numbers.emplace_back(TopIndices(left, 0, 1, /*descending=*/true));
    const auto of_best = [&](Value x) { return Gather(x, best, -1, IndexMode::kClamp); };
    chosen_scores.push_back(of_best(left));
    const Value sides = Minimum(high, of_best(high)) - Maximum(low, of_best(low));
    const Value shared = area(Apply(UnaryKind::kRelu, sides));
    const Value overlap = Select(shared, shared / (areas + of_best(areas) - shared), shared);
    const Value decay = Apply(UnaryKind::kExp, overlap * (-0.5 / sigma) * overlap);
    scores = Select(Both(is_candidate, NotEqual(all, best)), scores * decay, gone);
  }
  const Value final_scores = Concat(chosen_scores, 0);
  return {Concat(numbers, 0), final_scores, Less(threshold, final_scores)};
}

// The boxes' numbers, their scores and how many they are. The inputs are as many of these as the
// version has: boxes, scores, the limit, the overlap, the least score, and sigma.
Results Suppress(const Call& call, double overlap, bool pads) {
  RequireRank(call, call[1], 1, "scores");
  RequireShape(call, call[0], {call[1].dim(0), 4}, "boxes");
  const Value boxes = AsFloat32(call[0]);
  const Value scores = AsFloat32(call[1]);
  flow::Suppression options{overlap, KnownLimit(call, call[2])};
  if (call.Has(4)) options.score_threshold = AsFloat32(ScalarOf(call, call[4], "the least score"));
  const double sigma = call.Has(5) ? call.KnownFloat(call[5]) : 0;
  call.Require(sigma >= 0, "expected a sigma of 0 or more, found ", sigma);
  const Selection best = sigma > 0 ? SuppressSoftly(call, boxes, scores, options, sigma)
                                   : SuppressHard(call, boxes, scores, options);

  const Value numbers =
      call.Keep(Cast(Select(best.is_real, best.numbers, Number(best.numbers, 0)), DType::kInt32));
  const Value kept_scores = call.Keep(Select(best.is_real, best.scores, Number(scores, 0)));
  const Value count = SumOver(Cast(best.is_real, DType::kInt32), {0});
  const int64_t length = pads ? options.max_kept : call.KnownInt(count);
  return {WithLength(numbers, 0, length), Like(WithLength(kept_scores, 0, length), call[1]),
          pads ? count : Number(count, length)};
}

Formula SuppressV1(Attributes& attributes) {
  const double overlap = attributes.Float("iou_threshold", 0.5);
  attributes.Require(overlap >= 0 && overlap <= 1, "expected an overlap in [0, 1], found ",
                     overlap);
  return [overlap](const Call& call) { return Suppress(call, overlap, /*pads=*/false); };
}

Results SuppressV3(const Call& call) {
  return Suppress(call, KnownOverlap(call, call[3]), /*pads=*/false);
}

Formula SuppressV5(Attributes& attributes) {
  return [pads = attributes.Bool("pad_to_max_output_size", false)](const Call& call) {
    return Suppress(call, KnownOverlap(call, call[3]), pads);
  };
}

Formula SuppressV4(Attributes& attributes) {
  return [with_scores = SuppressV5(attributes)](const Call& call) -> Results {
    const Results results = with_scores(call);
    return {results[0], results[2]};
  };
}

// Ranks [images, boxes, 1 or classes, 4] by scores [images, classes, boxes].
flow::RankedBoxes RankByClass(const Call& call, Value boxes, Value scores) {
  const flow::Suppression options{KnownOverlap(call, call[4]), KnownLimit(call, call[2]),
                                  AsFloat32(ScalarOf(call, call[5], "the least score"))};
  const int64_t lists = boxes.dim(0) * boxes.dim(2);
  const int64_t count = boxes.dim(1);
  const Value list_boxes = Reshape(MoveAxis(boxes, 2, 1), {lists, count, 4});
  const Value list_scores = Reshape(scores, {lists, scores.dim(1) / boxes.dim(2), count});
  const flow::RankedBoxes ranked = flow::RankBoxes(call, list_boxes, list_scores, options);
  return {Reshape(ranked.order, scores.shape()), Reshape(ranked.is_kept, scores.shape())};
}

Formula CombinedSuppression(Attributes& attributes) {
  const bool pads_per_class = attributes.Bool("pad_per_class", false);
  const bool clips = attributes.Bool("clip_boxes", true);
  return [=](const Call& call) -> Results {
    RequireRank(call, call[1], 3, "scores");
    const Value boxes = call[0];
    const Value scores = MoveAxis(call[1], 2, 1);
    const int64_t classes = scores.dim(1);
    const int64_t count = scores.dim(2);
    call.Require(classes > 0, "expected scores for one class or more");
    const int64_t sets = boxes.rank() == 4 && boxes.dim(2) == 1 ? 1 : classes;
    RequireShape(call, boxes, {scores.dim(0), count, sets, 4}, "boxes");
    int64_t length = KnownLimit(call, call[3]);
    const int64_t per_class = KnownLimit(call, call[2]);
    if (pads_per_class && per_class <= length / classes) length = per_class * classes;

    const flow::RankedBoxes ranked = RankByClass(call, boxes, scores);
    const Value is_kept = Flatten(ranked.is_kept, 1);
    const Value kept_scores =
        Select(is_kept, Flatten(Pick(scores, ranked.order), 1), ScalarLike(scores, -INFINITY));
    const Value best =
        TopIndices(kept_scores, 1, std::min(length, classes * count), /*descending=*/true);
    const Value is_real = Pick(is_kept, best);
    const Value labels = best / static_cast<double>(count);
    const Value numbers = Pick(Flatten(ranked.order, 1), best);
    const Value places = sets == 1 ? numbers : numbers * static_cast<double>(sets) + labels;
    const Value chosen = GatherInBatches(Reshape(boxes, {boxes.dim(0), count * sets, 4}), places, 1,
                                         1, IndexMode::kClamp);
    const auto padded = [&](Value x, Value is_shown) {
      return WithLength(Select(is_shown, x, Number(x, 0)), 1, length);
    };
    return {padded(clips ? Clamped(chosen, 0, 1) : chosen, InsertAxis(is_real, 2)),
            padded(Pick(kept_scores, best), is_real),
            padded(Cast(labels, DType::kFloat32), is_real),
            SumOver(Cast(is_real, DType::kInt32), {1})};
  };
}

using enum Category;

constexpr std::string_view kSelected = "selected_indices:int32";
constexpr std::string_view kThresholded =
    "boxes scores max_output_size iou_threshold score_threshold";

constexpr Operator kRows[] = {
    {"NonMaxSuppression", kDetection, "The best boxes that overlap no better one.",
     "boxes scores max_output_size", SuppressV1, GradientSupport::kNone, kSelected},
    {"NonMaxSuppressionV2", kDetection, "NonMaxSuppression, with the overlap as an input.",
     "boxes scores max_output_size iou_threshold", Plain<SuppressV3>, GradientSupport::kNone,
     kSelected},
    {"NonMaxSuppressionV3", kDetection, "NonMaxSuppressionV2 above a least score.", kThresholded,
     Plain<SuppressV3>, GradientSupport::kNone, kSelected},
    {"NonMaxSuppressionV4", kDetection, "NonMaxSuppressionV3, which may pad.", kThresholded,
     SuppressV4, GradientSupport::kNone, "selected_indices:int32 valid_outputs:int32"},
    {"NonMaxSuppressionV5", kDetection, "NonMaxSuppressionV4, which may lower scores instead.",
     "boxes scores max_output_size iou_threshold score_threshold soft_nms_sigma", SuppressV5,
     GradientSupport::kNone,
     "selected_indices:int32 selected_scores:T=float32 valid_outputs:int32"},
    {"CombinedNonMaxSuppression", kDetection, "Suppresses by class, and keeps each image's best.",
     "boxes scores max_output_size_per_class max_total_size iou_threshold score_threshold",
     CombinedSuppression, GradientSupport::kFull,
     "nmsed_boxes:float32 nmsed_scores:float32 nmsed_classes:float32 valid_detections:int32"},
};

}  // namespace

std::span<const Operator> BoxRows() { return kRows; }

}  // namespace predictd::tensorflow::operators
