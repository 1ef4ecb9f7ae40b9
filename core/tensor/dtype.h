// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace predictd {

enum class DType : uint8_t {
  kBool,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

// Bytes in one element.
size_t SizeOf(DType dtype);

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }

// NumPy's name, such as "float32".
std::string_view ToString(DType dtype);

}  // namespace predictd
