// Random tensors are made on the host, since a plan is a pure function of its inputs. Frozen graphs
// often keep their dropout, which multiplies by floor(keep_prob + uniform).
#include <cmath>
#include <random>

#include "core/frontends/tensorflow/builtins.h"
#include "core/tensor/convert.h"

namespace predictd::tensorflow {
namespace {

using Generator = std::mt19937_64;

// The bits after the point in a number from 1 up to 2.
int FractionBits(DType dtype) {
  if (dtype == DType::kBfloat16) return 7;
  if (dtype == DType::kFloat16) return 10;
  return dtype == DType::kFloat32 ? 23 : 52;
}

// So coarse that adding 1 is exact, and so never gives 2.
double Uniform(Generator& generator, DType dtype) {
  const int bits = FractionBits(dtype);
  return std::ldexp(static_cast<double>(generator() >> (Generator::word_size - bits)), -bits);
}

double Normal(Generator& generator, DType /*dtype*/) {
  return std::normal_distribution<double>()(generator);
}

double TruncatedNormal(Generator& generator, DType dtype) {
  double number = Normal(generator, dtype);
  while (std::abs(number) >= 2) number = Normal(generator, dtype);
  return number;
}

template <double (*kDraw)(Generator&, DType)>
flow::HostStep Random(flow::Attributes& attributes, ListRules /*rules*/) {
  const DType dtype = attributes.Type("dtype");
  attributes.Require(IsFloat(dtype), "attribute 'dtype': expected floats, found ", dtype);
  return [dtype](const flow::HostCall& call) -> absl::StatusOr<std::vector<flow::Datum>> {
    thread_local Generator generator{std::random_device()()};
    PD_ASSIGN_OR_RETURN(Shape shape, call.IntsAt(0));
    PD_ASSIGN_OR_RETURN(Tensor numbers, call.Zeros({DType::kFloat64, std::move(shape)}));
    for (double& number : numbers.mutable_values<double>()) number = kDraw(generator, dtype);
    PD_ASSIGN_OR_RETURN(Tensor converted, Convert(numbers, dtype));
    return {{std::move(converted)}};
  };
}

constexpr Builtin Row(std::string_view name, std::string_view summary,
                      decltype(Builtin::configure) configure) {
  return {name, summary, "shape", "output:dtype", configure, "", Kind::kHost, Category::kCreation};
}

constexpr Builtin kRows[] = {
    Row("RandomUniform", "Random numbers from 0 up to 1. Seeds are ignored.", Random<Uniform>),
    Row("RandomStandardNormal", "Normal random numbers. Seeds are ignored.", Random<Normal>),
    Row("TruncatedNormal", "Normal random numbers between -2 and 2. Seeds are ignored.",
        Random<TruncatedNormal>),
};

}  // namespace

std::span<const Builtin> RandomOperators() { return kRows; }

}  // namespace predictd::tensorflow
