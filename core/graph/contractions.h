// NumPy's products, in every dtype. Errors collect in the builder.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/graph/builder.h"

namespace predictd {

// Multiplies stacks of matrices, which broadcast. A vector is a row on the left and a column on the
// right, and that axis is dropped again.
Value MatrixProduct(Value a, Value b);

// Sums over each pair of `a_axes` and `b_axes`. The other axes of `a` come first.
Value TensorDot(Value a, Value b, const Shape& a_axes, const Shape& b_axes);

// An equation in Einstein's notation, such as "...ij,jk->...ik". Sizes of 1 broadcast.
class Einsum {
 public:
  static std::optional<Einsum> Parse(std::string_view text);

  int operand_count() const { return static_cast<int>(operands_.size()); }
  // `operands` must not be empty.
  Value operator()(std::span<const Value> operands) const;

 private:
  // One tensor's part of the equation. A letter's code is its label.
  struct Subscripts {
    Shape letters;
    std::optional<int> ellipsis;  // How many letters come before it.

    static std::optional<Subscripts> Parse(std::string_view text);
    // The `unnamed` axes of the ellipsis are labelled ..., -2, -1, and so line up from the right.
    Shape Labels(int unnamed) const;
  };

  std::vector<Subscripts> operands_;
  Subscripts result_;
};

}  // namespace predictd
