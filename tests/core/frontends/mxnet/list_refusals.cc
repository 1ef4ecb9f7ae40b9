// For the manual. Prints a line for each operator that it is given: the kind of its refusal, or
// nothing if it runs.
#include <iostream>

#include "core/frontends/mxnet/operator.h"
#include "core/frontends/mxnet/refusals.h"

int main(int argc, char** argv) {
  using namespace predictd::mxnet;
  for (const std::string_view name : std::span(argv + 1, argc - 1)) {
    std::cout << (FindOperator(name) != nullptr ? "" : RefusalOf(name).kind) << '\n';
  }
  return 0;
}
