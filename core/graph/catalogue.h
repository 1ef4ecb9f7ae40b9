// What a front end tells the operator reference about a row of its table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace predictd {

// The sections of the reference. They follow MXNet's API reference, for every format.
enum class Category : uint8_t {
  kNone,  // What a row gets that names none. It has no title, which a test refuses.
  kNeuralNetwork,
  kDetection,
  kTransformer,
  kImage,
  kSignal,
  kControlFlow,
  kList,
  kCreation,
  kShapeAndType,
  kExpanding,
  kRearranging,
  kJoiningAndSplitting,
  kIndexing,
  kArithmetic,
  kTrigonometric,
  kHyperbolic,
  kReduce,
  kRounding,
  kExponents,
  kPowers,
  kComparison,
  kLogical,
  kSorting,
  kSequence,
  kLinearAlgebra,
  kQuantisation,
  kMiscellaneous,
};
inline constexpr int kCategoryCount = static_cast<int>(Category::kMiscellaneous) + 1;

// The section's title.
std::string_view ToString(Category category);

// What the gradient pass makes of an operator.
enum class GradientSupport : uint8_t {
  kFull,
  kZero,  // Its results are constant between jumps, as comparisons, indices and shapes are.
  kNone,  // A path through it is an error.
};

struct AttributeEntry {
  std::string name;
  std::string type;  // "int", "floats", "same | valid".
  std::optional<std::string>
      fallback;  // Nothing if it is required. Empty if it may just be absent.
};

struct OperatorEntry {
  std::string name;
  std::vector<std::string> aliases;
  Category category = Category::kNone;
  std::string summary;
  std::vector<std::string> inputs;  // "bias?" may be absent, and "parts..." repeats.
  std::vector<AttributeEntry> attributes;
  GradientSupport gradient = GradientSupport::kFull;
  bool runs_on_host = false;  // Whatever the device: it steers the run, or keeps a list.
};

}  // namespace predictd
