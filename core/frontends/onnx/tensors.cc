#include "core/frontends/onnx/tensors.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "core/base/lookalikes.h"
#include "core/frontends/onnx/operators/families.h"
#include "core/tensor/convert.h"

namespace predictd::onnx {
namespace {

namespace fs = std::filesystem;

// What sparse tensors, and tensors that share external bytes, may together add to the files' size.
constexpr int64_t kMaxGrowth = int64_t{4} << 30;

bool IsBelow(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

absl::StatusOr<int64_t> ExternalNumber(const StoredArray& array, const std::string& key,
                                       int64_t fallback) {
  const auto found = array.external.find(key);
  if (found == array.external.end()) return fallback;
  int64_t number = 0;
  if (absl::SimpleAtoi(found->second, &number) && number >= 0) return number;
  return Invalid("the external data's ", key, ": expected a count of bytes, found ",
                 Quoted(found->second));
}

absl::Status CheckBytes(const TensorType& type, int64_t bytes) {
  if (bytes == type.bytes()) return absl::OkStatus();
  return Invalid("expected ", type.bytes(), " bytes for ", type, ", found ", bytes);
}

absl::StatusOr<Tensor> ReadRaw(const OpenFile& file, int64_t offset, const TensorType& type) {
  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  PD_RETURN_IF_ERROR(file.Read(offset, tensor.mutable_bytes()));
  if (type.dtype == DType::kBool) {  // Kernels count on 0 and 1.
    for (uint8_t& flag : tensor.mutable_values<uint8_t>()) flag = flag != 0;
  }
  return tensor;
}

// The 16-bit floats are stored as the integers that have their bits.
absl::StatusOr<Tensor> FromIntegers(const std::vector<int64_t>& integers, const TensorType& type) {
  if (integers.size() != type.shape.elements()) {
    return Invalid("expected ", type.shape.elements(), " elements for ", type, ", found ",
                   integers.size());
  }
  PD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  ConvertElements(DType::kInt64, integers.data(), IsFloat(type.dtype) ? DType::kUint16 : type.dtype,
                  tensor.mutable_bytes().data(), type.shape.elements());
  return tensor;
}

// The place of a sparse tensor's element in the dense one. `index` is that place already, or has a
// coordinate for each axis.
absl::StatusOr<int64_t> PlaceOf(std::span<const int64_t> index, const Shape& sizes) {
  int64_t place = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= sizes[axis]) {
      return Invalid("sparse index ", Shape(index.begin(), index.end()), " is outside ", sizes);
    }
    place = place * sizes[axis] + index[axis];
  }
  return place;
}

}  // namespace

absl::StatusOr<std::string> ExternalPath(const std::string& model_path, const StoredArray& array) {
  const auto found = array.external.find("location");
  if (found == array.external.end()) return Invalid("its external data has no location");
  const fs::path location = fs::path(found->second).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == ".." ||
      found->second.find('\0') != std::string::npos) {
    return Invalid("external data must lie in the model's folder, found ", Quoted(found->second));
  }
  return (fs::path(model_path).parent_path() / location).string();
}

absl::StatusOr<Tensor> TensorReader::Read(const StoredTensor& stored) {
  if (const auto found = tensors_.find(&stored); found != tensors_.end()) return found->second;
  PD_ASSIGN_OR_RETURN(Tensor tensor,
                      stored.indices ? ReadSparse(stored) : ReadArray(stored.values));
  bytes_ += tensor.type().bytes();
  tensors_.emplace(&stored, tensor);
  return tensor;
}

absl::StatusOr<Tensor> TensorReader::ReadArray(const StoredArray& array) {
  PD_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(array.element_type));
  PD_RETURN_IF_ERROR(Validate(array.shape));
  const TensorType type{dtype, array.shape};
  if (array.is_external) return ReadExternal(array, type);
  if (array.raw && array.raw->length > 0) {
    PD_RETURN_IF_ERROR(CheckBytes(type, array.raw->length));
    return ReadRaw(model_, array.raw->offset, type);
  }
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) {
    return FromIntegers(array.integers, type);
  }
  PD_RETURN_IF_ERROR(CheckBytes(type, std::ssize(array.float_bytes)));
  return Tensor::Copy(type, std::as_bytes(std::span(array.float_bytes)));
}

absl::StatusOr<Tensor> TensorReader::ReadExternal(const StoredArray& array,
                                                  const TensorType& type) {
  const auto bytes = static_cast<int64_t>(type.bytes());
  PD_ASSIGN_OR_RETURN(const std::string path, ExternalPath(model_path_, array));
  PD_ASSIGN_OR_RETURN(const int64_t offset, ExternalNumber(array, "offset", 0));
  PD_ASSIGN_OR_RETURN(const int64_t length, ExternalNumber(array, "length", bytes));
  // Some writers give a length of 0 for none.
  if (length != 0) PD_RETURN_IF_ERROR(CheckBytes(type, length));
  PD_ASSIGN_OR_RETURN(const fs::path real, Confined(path));
  PD_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(real));
  PD_ASSIGN_OR_RETURN(const std::string start, file.ReadStart(kLookalikeBytes));
  PD_RETURN_IF_ERROR(WithContext(RefuseFailedDownload(start), Quoted(path)));
  if (bytes > file.size() - offset) {
    return Invalid("expected ", bytes, " bytes at offset ", offset, " of ", Quoted(path),
                   ", which has only ", file.size());
  }
  int64_t& unread = unread_bytes_.try_emplace(real, file.size()).first->second;
  const int64_t fresh = std::min(bytes, unread);
  unread -= fresh;
  PD_RETURN_IF_ERROR(Grow(bytes - fresh));
  return ReadRaw(file, offset, type);
}

// A link may also lead to where the model's own does, as in a cache of downloads.
absl::StatusOr<fs::path> TensorReader::Confined(const std::string& path) const {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), Text("cannot open ", Quoted(path)));
  const fs::path model = fs::absolute(model_path_, error);
  for (const fs::path& folder :
       {fs::canonical(model.parent_path(), error), fs::canonical(model, error).parent_path()}) {
    if (!folder.empty() && IsBelow(real, folder)) return real;
  }
  return Invalid("external data must lie in the model's folder, but ", Quoted(path),
                 " leads out of it");
}

absl::StatusOr<Tensor> TensorReader::ReadSparse(const StoredTensor& stored) {
  PD_RETURN_IF_ERROR(Validate(stored.shape));
  PD_ASSIGN_OR_RETURN(const Tensor values, ReadArray(stored.values));
  const int64_t count = values.shape().elements();
  const TensorType type{values.dtype(), stored.shape};
  PD_RETURN_IF_ERROR(Grow(static_cast<int64_t>(type.bytes())));
  PD_ASSIGN_OR_RETURN(Tensor dense, Tensor::Allocate(type));
  std::ranges::fill(dense.mutable_bytes(), std::byte{0});
  if (count == 0) return dense;

  PD_ASSIGN_OR_RETURN(Tensor indices, ReadArray(*stored.indices));
  const bool is_flat = indices.shape() == Shape{count};
  if (IsFloat(indices.dtype()) ||
      (!is_flat && indices.shape() != Shape{count, type.shape.rank()})) {
    return Invalid("expected an index for each of ", count, " sparse values of ", type, ", found ",
                   indices.type());
  }
  PD_ASSIGN_OR_RETURN(indices, Convert(indices, DType::kInt64));
  const Shape sizes = is_flat ? Shape{type.shape.elements()} : type.shape;
  const size_t width = SizeOf(type.dtype);
  for (int64_t i = 0; i < count; ++i) {
    const auto index = indices.values<int64_t>().subspan(i * sizes.size(), sizes.size());
    PD_ASSIGN_OR_RETURN(const int64_t place, PlaceOf(index, sizes));
    std::memcpy(&dense.mutable_bytes()[place * width], &values.bytes()[i * width], width);
  }
  return dense;
}

absl::Status TensorReader::Grow(int64_t bytes) {
  growth_ += bytes;
  if (growth_ <= kMaxGrowth) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Text("sparse tensors, and tensors that share their data, may add ", ByteSize(kMaxGrowth),
           " to the size of the files, found ", ByteSize(growth_)));
}

}  // namespace predictd::onnx
