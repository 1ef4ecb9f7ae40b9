#include "core/graph/catalogue.h"

namespace predictd {

std::string_view ToString(Category category) {
  // clang-format off
  switch (category) {
    case Category::kNone: break;
    case Category::kNeuralNetwork: return "Neural network";
    case Category::kDetection: return "Detection";
    case Category::kTransformer: return "Transformer";
    case Category::kImage: return "Image";
    case Category::kSignal: return "Signal processing";
    case Category::kControlFlow: return "Control flow";
    case Category::kList: return "Lists";
    case Category::kCreation: return "Creation";
    case Category::kShapeAndType: return "Shape and type";
    case Category::kExpanding: return "Expanding";
    case Category::kRearranging: return "Rearranging";
    case Category::kJoiningAndSplitting: return "Joining and splitting";
    case Category::kIndexing: return "Indexing routines";
    case Category::kArithmetic: return "Arithmetic";
    case Category::kTrigonometric: return "Trigonometric";
    case Category::kHyperbolic: return "Hyperbolic";
    case Category::kReduce: return "Reductions";
    case Category::kRounding: return "Rounding";
    case Category::kExponents: return "Exponents and logarithms";
    case Category::kPowers: return "Powers";
    case Category::kComparison: return "Comparison";
    case Category::kLogical: return "Logical";
    case Category::kSorting: return "Sorting and searching";
    case Category::kSequence: return "Sequences";
    case Category::kLinearAlgebra: return "Linear algebra";
    case Category::kQuantisation: return "Quantisation";
    case Category::kMiscellaneous: return "Miscellaneous";
  }
  // clang-format on
  return "";
}

}  // namespace predictd
