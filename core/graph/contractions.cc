#include "core/graph/contractions.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "core/graph/arrays.h"

namespace predictd {
namespace {

using namespace arrays;

// A tensor, and a label for each of its axes.
struct Term {
  Value value;
  Shape labels;
};

bool Contains(const Shape& labels, int64_t label) {
  return std::ranges::find(labels, label) != labels.end();
}

Shape Shared(Shape labels, const Shape& others) {
  const auto is_absent = [&](int64_t label) { return !Contains(others, label); };
  labels.erase(std::remove_if(labels.begin(), labels.end(), is_absent), labels.end());
  return labels;
}

Shape Without(Shape labels, const Shape& others) {
  const auto is_present = [&](int64_t label) { return Contains(others, label); };
  labels.erase(std::remove_if(labels.begin(), labels.end(), is_present), labels.end());
  return labels;
}

Shape AxesOf(const Term& term, Shape labels) {
  for (int64_t& label : labels) label = std::ranges::find(term.labels, label) - term.labels.begin();
  return labels;
}

Shape SizesOf(const Term& term, const Shape& labels) {
  Shape sizes = AxesOf(term, labels);
  for (int64_t& size : sizes) size = term.value.dim(size);
  return sizes;
}

Value AsMatrices(const Term& term, const Shape& batch, const Shape& rows, const Shape& columns) {
  const Value ordered = Transpose(term.value, AxesOf(term, Joined(Joined(batch, rows), columns)));
  const Shape matrix = {SizesOf(term, rows).elements(), SizesOf(term, columns).elements()};
  return Reshape(ordered, Joined(SizesOf(term, batch), matrix));
}

// Multiplies two terms, and sums over the labels that they share and that are not `kept`.
Term Contract(const Term& a, const Term& b, const Shape& kept) {
  const Shape shared = Shared(a.labels, b.labels);
  if (SizesOf(a, shared) != SizesOf(b, shared)) {
    return {a.value.builder().Fail(Invalid("cannot pair axes of sizes ", SizesOf(a, shared),
                                           " with axes of sizes ", SizesOf(b, shared)))};
  }
  const Shape batch = Shared(shared, kept);
  const Shape inner = Without(shared, kept);
  const Shape rows = Without(a.labels, shared);
  const Shape columns = Without(b.labels, shared);
  const Value left = AsMatrices(a, batch, rows, inner);
  const Value product = MatrixProduct(left, AsMatrices(b, batch, inner, columns));
  return {Reshape(product, Joined(SizesOf(a, Joined(batch, rows)), SizesOf(b, columns))),
          Joined(Joined(batch, rows), columns)};
}

// Where a label is repeated, only the diagonal counts.
Term TakeDiagonals(Term term) {
  for (int axis = 0; axis < term.labels.rank();) {
    const int64_t label = term.labels[axis];
    auto* const twin = std::find(term.labels.begin() + axis + 1, term.labels.end(), label);
    if (twin == term.labels.end()) {
      ++axis;
      continue;
    }
    const int64_t other = twin - term.labels.begin();
    if (term.value.dim(axis) != term.value.dim(other)) {
      return {term.value.builder().Fail(Invalid("axes with one subscript differ in size"))};
    }
    term.value = MoveAxis(Diagonal(term.value, 0, axis, other), -1, axis);
    term.labels.erase(twin);
  }
  return term;
}

Term SumAllBut(const Term& term, const Shape& kept) {
  return {SumOver(term.value, AxesOf(term, Without(term.labels, kept))), Shared(term.labels, kept)};
}

// Multiplies from left to right, and sums over each label as soon as no later term has it.
Value SumOfProducts(std::vector<Term> terms, const Shape& result_labels) {
  std::map<int64_t, int64_t> sizes;
  std::map<int64_t, size_t> last_use;
  for (size_t i = 0; i < terms.size(); ++i) {
    for (int axis = 0; axis < terms[i].labels.rank(); ++axis) {
      int64_t& size = sizes.try_emplace(terms[i].labels[axis], 1).first->second;
      if (size == 1) size = terms[i].value.dim(axis);
      last_use[terms[i].labels[axis]] = i;
    }
  }
  std::optional<Term> product;
  for (size_t i = 0; i < terms.size(); ++i) {
    Shape shape = terms[i].labels;
    for (int64_t& size : shape) size = sizes[size];
    const Term term{Broadcast(terms[i].value, shape), terms[i].labels};
    Shape kept = result_labels;
    for (const auto& [label, last] : last_use) {
      if (last > i) kept.push_back(label);
    }
    product = product ? Contract(*product, SumAllBut(term, Joined(kept, product->labels)), kept)
                      : SumAllBut(term, kept);
  }
  return Transpose(product->value, AxesOf(*product, result_labels));
}

// The core's product is for float32 and half precision. The other dtypes keep all their digits.
Value ProductOfMatrices(Value a, Value b) {
  if (IsFloat(a.dtype()) && a.dtype() != DType::kFloat64) return MatMul(a, b);
  if (a.dim(-1) != b.dim(-2)) {
    return a.builder().Fail(Invalid("cannot multiply ", a.shape(), " by ", b.shape()));
  }
  return SumOver(InsertAxis(a, -1) * InsertAxis(b, -3), {-2});
}

}  // namespace

Value MatrixProduct(Value a, Value b) {
  Value y =
      ProductOfMatrices(a.rank() == 1 ? InsertAxis(a, 0) : a, b.rank() == 1 ? InsertAxis(b, 1) : b);
  if (a.rank() == 1) y = RemoveAxis(y, -2);
  return b.rank() == 1 ? RemoveAxis(y, -1) : y;
}

Value TensorDot(Value a, Value b, const Shape& a_axes, const Shape& b_axes) {
  const Term left{a, AxisRange(0, a.rank())};
  Term right{b, AxisRange(kMaxRank, kMaxRank + b.rank())};
  for (int i = 0; i < std::min(a_axes.rank(), b_axes.rank()); ++i) {
    const int a_axis = a.Axis(a_axes[i]);
    const int b_axis = b.Axis(b_axes[i]);
    if (!a.builder().ok()) return a;
    right.labels[b_axis] = a_axis;
  }
  if (a_axes.size() != b_axes.size() || Shared(left.labels, right.labels).size() != a_axes.size()) {
    return a.builder().Fail(Invalid("cannot pair axes ", a_axes, " with axes ", b_axes));
  }
  return Contract(left, right, {}).value;
}

std::optional<Einsum::Subscripts> Einsum::Subscripts::Parse(std::string_view text) {
  Subscripts parsed;
  while (!text.empty() && parsed.letters.size() <= kMaxRank) {
    if (text.starts_with("...") && !parsed.ellipsis) {
      parsed.ellipsis = parsed.letters.rank();
      text.remove_prefix(3);
      continue;
    }
    if (!absl::ascii_isalpha(text[0]) && text[0] != ' ') return std::nullopt;
    if (text[0] != ' ') parsed.letters.push_back(text[0]);
    text.remove_prefix(1);
  }
  return text.empty() ? std::optional(parsed) : std::nullopt;
}

Shape Einsum::Subscripts::Labels(int unnamed) const {
  if (!ellipsis) return letters;
  return Joined(Joined(Part(letters, 0, *ellipsis), AxisRange(-unnamed, 0)),
                Part(letters, *ellipsis));
}

std::optional<Einsum> Einsum::Parse(std::string_view text) {
  const size_t arrow = text.find("->");
  const std::string_view left = text.substr(0, arrow);
  Einsum equation;
  std::map<int64_t, int> uses;
  for (size_t start = 0; start <= left.size();) {
    const size_t end = std::min(left.find(',', start), left.size());
    const std::optional<Subscripts> operand = Subscripts::Parse(left.substr(start, end - start));
    if (!operand) return std::nullopt;
    for (const int64_t letter : operand->letters) ++uses[letter];
    equation.operands_.push_back(*operand);
    start = end + 1;
  }
  if (arrow == std::string_view::npos) {
    equation.result_.ellipsis = 0;
    for (const auto& [letter, count] : uses) {
      if (count == 1) equation.result_.letters.push_back(letter);
    }
    return equation;
  }
  const std::optional<Subscripts> result = Subscripts::Parse(text.substr(arrow + 2));
  const auto is_new_and_known = [&](int64_t letter) { return uses.erase(letter) == 1; };
  if (!result || !std::ranges::all_of(result->letters, is_new_and_known)) return std::nullopt;
  equation.result_ = *result;
  return equation;
}

Value Einsum::operator()(std::span<const Value> operands) const {
  GraphBuilder& builder = operands[0].builder();
  if (operands.size() != operands_.size()) {
    return builder.Fail(
        Invalid("expected ", operands_.size(), " operands, found ", operands.size()));
  }
  std::vector<Term> terms;
  int most_unnamed = 0;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const Subscripts& subscripts = operands_[slot];
    const int unnamed = operands[slot].rank() - subscripts.letters.rank();
    if (unnamed < 0 || (unnamed > 0 && !subscripts.ellipsis)) {
      return builder.Fail(Invalid("operand ", slot, " has ", subscripts.letters.rank(),
                                  " subscripts for ", operands[slot].rank(), " axes"));
    }
    most_unnamed = std::max(most_unnamed, unnamed);
    terms.push_back(TakeDiagonals({operands[slot], subscripts.Labels(unnamed)}));
  }
  if (most_unnamed > 0 && !result_.ellipsis) {
    return builder.Fail(Invalid("the result's subscripts lack '...'"));
  }
  return SumOfProducts(std::move(terms), result_.Labels(most_unnamed));
}

}  // namespace predictd
