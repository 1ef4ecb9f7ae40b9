#include "core/ops/op.h"

#include <array>
#include <bit>
#include <concepts>
#include <type_traits>
#include <utility>

namespace predictd {
namespace {

template <typename T>
concept CoreOp = requires(const T& op, ops::InputTypes inputs) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { op.Infer(inputs) } -> std::same_as<absl::StatusOr<TensorType>>;
  op.Fields();
};

using Words = absl::InlinedVector<uint64_t, 48>;

// Appends `value` so that different values never give the same words.
template <typename T>
void Encode(const T& value, Words& words) {
  if constexpr (std::is_same_v<T, double>) {
    words.push_back(std::bit_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, ops::Subgraph>) {
    words.push_back(reinterpret_cast<uintptr_t>(value.get()));
  } else if constexpr (std::is_scalar_v<T>) {
    words.push_back(static_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, Fingerprint>) {
    words.insert(words.end(), {value.low, value.high});
  } else if constexpr (std::is_same_v<T, TensorType>) {
    Encode(value.dtype, words);
    Encode(value.shape, words);
  } else if constexpr (requires { value.Fields(); }) {
    std::apply([&](const auto&... fields) { (Encode(fields, words), ...); }, value.Fields());
  } else if constexpr (requires { value.has_value(); }) {
    words.push_back(value.has_value());
    if (value.has_value()) Encode(*value, words);
  } else if constexpr (requires { value.index(); }) {
    words.push_back(value.index());
    std::visit([&](const auto& alternative) { Encode(alternative, words); }, value);
  } else {
    words.push_back(value.size());
    for (const auto& item : value) Encode(item, words);
  }
}

template <size_t kIndex>
OpKinds MoveKind(void* kind) {
  return std::move(*static_cast<std::variant_alternative_t<kIndex, OpKinds>*>(kind));
}

template <size_t... kIndices>
OpKinds MoveFrom(size_t index, void* kind, std::index_sequence<kIndices...> /*all*/) {
  static constexpr std::array kMovers = {&MoveKind<kIndices>...};
  return kMovers[index](kind);
}

}  // namespace

Op::Op() = default;
Op::Op(size_t index, void* kind)
    : OpKinds(MoveFrom(index, kind, std::make_index_sequence<std::variant_size_v<OpKinds>>())) {}
Op::Op(const Op& other) = default;
Op::Op(Op&& other) noexcept = default;
Op& Op::operator=(const Op& other) = default;
Op& Op::operator=(Op&& other) noexcept = default;
Op::~Op() = default;

std::string_view NameOf(const Op& op) {
  return std::visit([]<CoreOp T>(const T& /*op*/) { return T::kName; }, op);
}

absl::StatusOr<TensorType> Infer(const Op& op, ops::InputTypes inputs) {
  absl::StatusOr<TensorType> type =
      std::visit([&](const CoreOp auto& kind) { return kind.Infer(inputs); }, op);
  if (type.ok()) PD_RETURN_IF_ERROR(Validate(type->shape));
  return type;
}

bool IsControl(const Op& op) {
  return std::visit([]<typename T>(const T& /*op*/) { return ops::ControlOp<T>; }, op);
}

bool KeepsRows(const Op& op, const ops::RowFlow& flow) {
  return std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.KeepsRows(flow); }) {
          return kind.KeepsRows(flow);
        } else {
          return false;
        }
      },
      op);
}

Fingerprint FingerprintOf(const Op& op) {
  Words words;
  Encode(op, words);
  return Fingerprint::Of(words);
}

}  // namespace predictd
