#include "core/frontends/mxnet/params.h"

#include <bit>
#include <cstring>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/file_kinds.h"
#include "core/frontends/mxnet/npz.h"
#include "core/frontends/mxnet/sparse.h"
#include "core/tensor/npy.h"

namespace predictd::mxnet {
namespace {

static_assert(std::endian::native == std::endian::little, "params files are little-endian");

constexpr std::string_view kListMagic{"\x12\x01\0\0\0\0\0\0", 8};

// A record starts with one of these, or, up to MXNet 0.10, with its rank.
constexpr uint32_t kRecordV1 = 0xF993FAC8;
constexpr uint32_t kRecordV2 = 0xF993FAC9;  // Adds the storage type.
constexpr uint32_t kRecordV3 = 0xF993FACA;  // Rank 0 is a scalar, not a placeholder.

enum class Storage : int32_t { kDense = 0, kRowSparse = 1, kCsr = 2 };

// Reads the list format. Nothing is allocated for bytes that are not there.
class ListReader {
 public:
  ListReader(std::string_view bytes, const ParamsLimits& limits)
      : rest_(bytes), file_size_(bytes.size()), budget_(limits.max_growth_bytes) {}

  absl::StatusOr<std::vector<StoredArray>> ReadList() {
    PD_RETURN_IF_ERROR(Take(kListMagic.size() + sizeof(uint64_t)).status());
    PD_ASSIGN_OR_RETURN(const uint64_t count, Read<uint64_t>());
    std::vector<StoredArray> arrays;
    for (uint64_t i = 0; i < count; ++i) {
      absl::StatusOr<std::optional<Tensor>> tensor = ReadRecord();
      if (!tensor.ok()) return WithContext(tensor.status(), Text("array ", i + 1, " of ", count));
      arrays.push_back({.tensor = *std::move(tensor)});
    }
    PD_RETURN_IF_ERROR(WithContext(ReadNames(arrays), "the list of names"));
    return arrays;
  }

 private:
  absl::StatusOr<std::string_view> Take(uint64_t size) {
    if (size > rest_.size()) {
      return Invalid("the file is truncated: expected ", size, " bytes at offset ",
                     file_size_ - rest_.size(), ", found ", rest_.size(),
                     "; copy or download it again");
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename Number>
  absl::StatusOr<Number> Read() {
    PD_ASSIGN_OR_RETURN(const std::string_view bytes, Take(sizeof(Number)));
    Number number;
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  template <typename Size>
  absl::StatusOr<Shape> ReadSizes(int64_t rank) {
    if (rank < 0 || rank > kMaxRank) {
      return Invalid("the file is damaged: expected a rank up to ", kMaxRank, ", found ", rank);
    }
    Shape shape(rank);
    for (int64_t& size : shape) {
      PD_ASSIGN_OR_RETURN(size, Read<Size>());
    }
    return shape;
  }

  // An unknown rank comes back as one unknown size.
  absl::StatusOr<Shape> ReadShape() {
    PD_ASSIGN_OR_RETURN(const int32_t rank, Read<int32_t>());
    return rank == -1 ? Shape{-1} : ReadSizes<int64_t>(rank);
  }

  absl::StatusOr<DType> ReadDType() {
    PD_ASSIGN_OR_RETURN(const int32_t code, Read<int32_t>());
    if (const std::optional<DType> dtype = DTypeOfCode(code)) return *dtype;
    return Invalid("the file is damaged: unknown dtype code ", code);
  }

  absl::StatusOr<TensorType> ReadIndexType() {
    PD_ASSIGN_OR_RETURN(const DType dtype, ReadDType());
    PD_ASSIGN_OR_RETURN(Shape shape, ReadShape());
    return TensorType{dtype, std::move(shape)};
  }

  absl::StatusOr<Tensor> ReadElements(const TensorType& type) {
    PD_RETURN_IF_ERROR(Validate(type.shape));
    PD_ASSIGN_OR_RETURN(const std::string_view bytes, Take(type.bytes()));
    return Tensor::Copy(type, std::as_bytes(std::span(bytes)));
  }

  absl::StatusOr<Tensor> ReadSparse(Storage storage, const TensorType& values, const Shape& shape) {
    std::optional<TensorType> row_starts;
    if (storage == Storage::kCsr) {
      PD_ASSIGN_OR_RETURN(row_starts, ReadIndexType());
    }
    PD_ASSIGN_OR_RETURN(const TensorType indices, ReadIndexType());
    SparseArray sparse{.shape = shape};
    PD_ASSIGN_OR_RETURN(sparse.values, ReadElements(values));
    if (row_starts) {
      PD_ASSIGN_OR_RETURN(sparse.row_starts, ReadElements(*row_starts));
    }
    PD_ASSIGN_OR_RETURN(sparse.indices, ReadElements(indices));
    return MakeDense(sparse, budget_);
  }

  absl::StatusOr<Storage> ReadStorage() {
    PD_ASSIGN_OR_RETURN(const int32_t code, Read<int32_t>());
    // MXNet writes its "undefined", -1, for a placeholder.
    if (code == -1) return Storage::kDense;
    if (code < 0 || code > 2) return Invalid("the file is damaged: unknown storage type ", code);
    return static_cast<Storage>(code);
  }

  absl::StatusOr<std::optional<Tensor>> ReadRecord() {
    PD_ASSIGN_OR_RETURN(const uint32_t first, Read<uint32_t>());
    const bool is_legacy = first < kRecordV1 || first > kRecordV3;
    Storage storage = Storage::kDense;
    if (first == kRecordV2 || first == kRecordV3) {
      PD_ASSIGN_OR_RETURN(storage, ReadStorage());
    }
    Shape stored_shape;
    if (storage != Storage::kDense) {
      PD_ASSIGN_OR_RETURN(stored_shape, ReadShape());
    }
    PD_ASSIGN_OR_RETURN(const Shape shape, is_legacy ? ReadSizes<uint32_t>(first) : ReadShape());
    const bool is_unknown = std::find(shape.begin(), shape.end(), -1) != shape.end();
    if (is_unknown || (shape.empty() && first != kRecordV3)) return std::nullopt;

    PD_RETURN_IF_ERROR(Take(2 * sizeof(int32_t)).status());  // The device on which it lived.
    PD_ASSIGN_OR_RETURN(const DType dtype, ReadDType());
    if (storage == Storage::kDense) return ReadElements({dtype, shape});
    return ReadSparse(storage, {dtype, stored_shape}, shape);
  }

  absl::Status ReadNames(std::vector<StoredArray>& arrays) {
    PD_ASSIGN_OR_RETURN(const uint64_t count, Read<uint64_t>());
    if (count == 0) return absl::OkStatus();
    if (count != arrays.size()) {
      return Invalid("the file is damaged: expected ", arrays.size(), " names, found ", count);
    }
    for (StoredArray& array : arrays) {
      PD_ASSIGN_OR_RETURN(const uint64_t length, Read<uint64_t>());
      PD_ASSIGN_OR_RETURN(array.name, Take(length));
    }
    return absl::OkStatus();
  }

  std::string_view rest_;
  size_t file_size_;
  GrowthBudget budget_;
};

}  // namespace

absl::StatusOr<std::vector<StoredArray>> ParseParams(std::string_view bytes,
                                                     const ParamsLimits& limits) {
  PD_RETURN_IF_ERROR(RefuseForeignFile(bytes));
  if (kListMagic.starts_with(bytes.substr(0, kListMagic.size()))) {
    return ListReader(bytes, limits).ReadList();
  }
  if (bytes.starts_with("PK\x05\x06")) return std::vector<StoredArray>();  // A zip of nothing.
  if (bytes.starts_with("PK\x03\x04")) return ParseNpz(bytes, limits);
  if (bytes.starts_with("\x93NUM")) {
    PD_ASSIGN_OR_RETURN(Tensor tensor, ParseNpy(bytes));
    return std::vector<StoredArray>{{.tensor = std::move(tensor)}};
  }
  if (bytes.starts_with('{')) {
    return Invalid("this is JSON, perhaps the symbol file; expected the model's .params file");
  }
  return Invalid("this is not an MXNet params file: it starts with ", Quoted(bytes.substr(0, 16)),
                 "; use the file that `save_checkpoint` or Gluon's `export` wrote");
}

}  // namespace predictd::mxnet
