// Normal noise, which speech synthesisers and variational decoders draw as they run. It is made on
// the host, since a plan is a pure function of its inputs.
#include <random>

#include "core/frontends/onnx/operators/families.h"
#include "core/frontends/onnx/script_operator.h"
#include "core/frontends/onnx/sequence.h"
#include "core/tensor/convert.h"

namespace predictd::onnx {
namespace {

struct Noise {
  double mean;
  double scale;
  std::optional<DType> dtype;  // Nothing for that of the input.
};

Noise ReadNoise(flow::Attributes& attributes) {
  attributes.Ignore("seed");  // No two runtimes draw the same numbers from one.
  Noise noise{attributes.Float("mean", 0), attributes.Float("scale", 1)};
  if (const std::optional<int64_t> number = attributes.OptionalInt("dtype")) {
    const absl::StatusOr<DType> dtype = DTypeFromNumber(*number);
    attributes.Fail(dtype.status());
    noise.dtype = dtype.value_or(DType::kFloat32);
  }
  return noise;
}

Data Draw(const flow::HostCall& call, const Noise& noise, const TensorType& like) {
  thread_local std::mt19937_64 generator{std::random_device()()};
  const DType dtype = noise.dtype.value_or(like.dtype);
  if (!IsFloat(dtype)) return Invalid("expected a type of floats, found ", dtype);
  PD_ASSIGN_OR_RETURN(Tensor numbers, call.Zeros({DType::kFloat64, like.shape}));
  std::normal_distribution<double> normal;
  for (double& number : numbers.mutable_values<double>()) {
    number = noise.mean + noise.scale * normal(generator);
  }
  PD_ASSIGN_OR_RETURN(Tensor converted, Convert(numbers, dtype));
  return Only(std::move(converted));
}

Writer RandomNormal(flow::Attributes& attributes) {
  const Noise noise = ReadNoise(attributes);
  const TensorType type{DType::kFloat32, attributes.Ints("shape")};
  const auto draw = [=](const flow::HostCall& call) { return Draw(call, noise, type); };
  return [draw](const Site& site) { return Slots{site.OnHost(draw, {})}; };
}

Writer RandomNormalLike(flow::Attributes& attributes) {
  const auto draw = [noise = ReadNoise(attributes)](const flow::HostCall& call) -> Data {
    PD_ASSIGN_OR_RETURN(const Tensor like, call.TensorAt(0));
    return Draw(call, noise, like.type());
  };
  return [draw](const Site& site) { return Slots{site.OnHost(draw, site.inputs)}; };
}

constexpr ScriptOperator kOperators[] = {
    {"RandomNormal", Category::kCreation, "Draws normal numbers, anew for each run.", "",
     RandomNormal},
    {"RandomNormalLike", Category::kCreation,
     "Draws normal numbers in the shape of its input, anew for each run.", "input",
     RandomNormalLike},
};

}  // namespace

std::span<const ScriptOperator> RandomOperators() { return kOperators; }

}  // namespace predictd::onnx
