// Random tensors are made on the host, since a plan is a pure function of its inputs. Frozen graphs
// often keep their dropout, which multiplies by floor(keep_prob + uniform).
#include <algorithm>
#include <cmath>
#include <random>

#include "core/frontends/tensorflow/builtins.h"
#include "core/tensor/convert.h"

namespace predictd::tensorflow {
namespace {

using Generator = std::mt19937_64;
using Result = absl::StatusOr<std::vector<flow::Datum>>;

Generator& ThreadGenerator() {
  thread_local Generator generator{std::random_device()()};
  return generator;
}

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
  return [dtype](const flow::HostCall& call) -> Result {
    Generator& generator = ThreadGenerator();
    PD_ASSIGN_OR_RETURN(Shape shape, call.IntsAt(0));
    PD_ASSIGN_OR_RETURN(Tensor numbers, call.Zeros({DType::kFloat64, std::move(shape)}));
    for (double& number : numbers.mutable_values<double>()) number = kDraw(generator, dtype);
    PD_ASSIGN_OR_RETURN(Tensor converted, Convert(numbers, dtype));
    return {{std::move(converted)}};
  };
}

flow::HostStep RandomIntegers(flow::Attributes& attributes, ListRules /*rules*/) {
  return [dtype = attributes.Type("Tout")](const flow::HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(Shape shape, call.IntsAt(0));
    PD_ASSIGN_OR_RETURN(const int64_t low, call.IntAt(1));
    PD_ASSIGN_OR_RETURN(const int64_t high, call.IntAt(2));
    PD_ASSIGN_OR_RETURN(Tensor numbers, call.Zeros({DType::kInt64, std::move(shape)}));
    for (int64_t& number : numbers.mutable_values<int64_t>()) {
      if (low >= high) return Invalid("expected minval below maxval, found ", low, " and ", high);
      number = std::uniform_int_distribution(low, high - 1)(ThreadGenerator());
    }
    PD_ASSIGN_OR_RETURN(Tensor converted, Convert(numbers, dtype));
    return {{std::move(converted)}};
  };
}

// As in TensorFlow, a class whose logit is not finite is never drawn, and a row without any other
// gives the number of classes.
void DrawClasses(std::span<const double> logits, std::span<int64_t> classes) {
  double largest = -INFINITY;
  for (const double logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  std::vector<double> sums;
  sums.reserve(logits.size());
  double total = 0;
  for (const double logit : logits) {
    if (std::isfinite(logit)) total += std::exp(logit - largest);
    sums.push_back(total);
  }
  for (int64_t& drawn : classes) {
    const double share = Uniform(ThreadGenerator(), DType::kFloat64) * total;
    drawn = std::ranges::upper_bound(sums, share) - sums.begin();
  }
}

flow::HostStep Multinomial(flow::Attributes& attributes, ListRules /*rules*/) {
  const DType dtype = attributes.Type("output_dtype", DType::kInt64);
  return [dtype](const flow::HostCall& call) -> Result {
    PD_ASSIGN_OR_RETURN(const Tensor given, call.TensorAt(0));
    PD_ASSIGN_OR_RETURN(const int64_t count, call.IntAt(1));
    const Shape& shape = given.shape();
    if (shape.rank() != 2 || shape[1] == 0) {
      return Invalid("expected a matrix of logits with a class or more, found ", given.type());
    }
    PD_RETURN_IF_ERROR(call.CheckRoom(static_cast<double>(shape.elements()) * sizeof(double)));
    PD_ASSIGN_OR_RETURN(const Tensor logits, Convert(given, DType::kFloat64));
    PD_ASSIGN_OR_RETURN(Tensor classes, call.Zeros({DType::kInt64, {shape[0], count}}));
    for (int64_t row = 0; row < shape[0]; ++row) {
      DrawClasses(logits.values<double>().subspan(row * shape[1], shape[1]),
                  classes.mutable_values<int64_t>().subspan(row * count, count));
    }
    PD_ASSIGN_OR_RETURN(Tensor converted, Convert(classes, dtype));
    return {{std::move(converted)}};
  };
}

constexpr Builtin Row(std::string_view name, std::string_view summary,
                      decltype(Builtin::configure) configure, std::string_view inputs = "shape",
                      std::string_view output = "output:dtype") {
  return {name, summary, inputs, output, configure, "", Kind::kHost, Category::kCreation};
}

constexpr Builtin kRows[] = {
    Row("RandomUniform", "Random numbers from 0 up to 1. Seeds are ignored.", Random<Uniform>),
    Row("RandomStandardNormal", "Normal random numbers. Seeds are ignored.", Random<Normal>),
    Row("TruncatedNormal", "Normal random numbers between -2 and 2. Seeds are ignored.",
        Random<TruncatedNormal>),
    Row("RandomUniformInt", "Random integers from minval up to maxval. Seeds are ignored.",
        RandomIntegers, "shape minval maxval", "output:Tout"),
    Row("Multinomial", "Draws classes by each row's logits. Seeds are ignored.", Multinomial,
        "logits num_samples", "output:output_dtype=int64"),
};

}  // namespace

std::span<const Builtin> RandomOperators() { return kRows; }

}  // namespace predictd::tensorflow
