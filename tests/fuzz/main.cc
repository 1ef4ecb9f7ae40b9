// The functions that libFuzzer calls.
// Usage: fuzzer --target=NAME [--verdicts] [--skim] [libFuzzer's flags and files]

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>

#include "core/base/file.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace predictd::fuzz {
namespace {

// Slower inputs are checked, but not mutated further: they would soon take all the time.
constexpr std::chrono::milliseconds kSlow{50};

// Whether an input may join the corpus.
constexpr int kKeep = 0;
constexpr int kDrop = -1;

const Target* target = nullptr;
std::string artifact_prefix;
bool prints_verdicts = false;
std::string_view current_input;

std::string_view View(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

size_t Store(std::string_view bytes, uint8_t* out, size_t max_size) {
  return bytes.copy(reinterpret_cast<char*>(out), max_size);
}

std::string MutateBytes(std::string_view bytes) {
  std::string changed(bytes);
  changed.resize(bytes.size() + 64);
  changed.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(changed.data()), bytes.size(), changed.size()));
  return changed;
}

void ReadFlags(std::span<char* const> flags) {
  for (const char* flag : flags) {
    const auto [name, value] = Cut(flag, "=");
    if (name == "--target") target = FindTarget(value);
    if (name == "--skim") SkimModels();
    if (name == "--verdicts") prints_verdicts = true;
    if (name == "-artifact_prefix") artifact_prefix = value;
  }
  if (target != nullptr) return;
  std::cerr << "--target= must be one of "
            << CommaList(Targets(), [](const Target& one) { return one.name; }) << '\n';
  std::_Exit(2);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  ReadFlags(std::span(*argv, *argc));
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto start = std::chrono::steady_clock::now();
  current_input = View(data, size);
  const absl::Status verdict = target->run(current_input);
  if (prints_verdicts) std::cerr << "verdict: " << Printable(verdict.ToString()) << '\n';
  const bool leads_on = verdict.ok() || !target->is_model;
  return leads_on && std::chrono::steady_clock::now() - start < kSlow ? kKeep : kDrop;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, uint32_t seed) {
  return Store(Mutator(seed, MutateBytes).Mutate(target->syntax, View(data, size)), data, max_size);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor,
                                 size_t donor_size, uint8_t* out, size_t max_size, uint32_t seed) {
  Mutator mutator(seed, MutateBytes);
  return Store(mutator.Cross(target->syntax, View(data, size), View(donor, donor_size)), out,
               max_size);
}

// UBSan reports each place once and goes on, so one run finds many. This keeps their inputs.
__attribute__((visibility("default"))) void __ubsan_on_report() {
  const size_t digest = std::hash<std::string_view>()(current_input);
  const std::string path = Text(artifact_prefix, "undefined-", digest);
  if (WriteFile(path, current_input).ok()) std::cerr << "Test unit written to " << path << '\n';
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace predictd::fuzz
