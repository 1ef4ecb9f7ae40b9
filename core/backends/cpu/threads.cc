#include "core/backends/cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "core/backends/cpu/interruption.h"
#include "core/backends/cpu/team.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace predictd::cpu {
namespace {

// With fewer elements in a part of a loop, sharing it costs more than it saves.
constexpr int64_t kMinPartCost = 8192;
// Enough that a thread which is held up leaves some for the others.
constexpr int64_t kPartsPerThread = 4;

thread_local Team* standing_by = nullptr;  // The team that this thread leads.
thread_local bool is_in_item = false;
thread_local uint64_t borrowed_bits = 0;  // Of its mode: those that only a scope of ours has set.

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
uint64_t GetFloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR's flush-to-zero.
uint64_t GetFloatMode() { return __builtin_aarch64_get_fpcr64(); }
void SetFloatMode(uint64_t mode) { __builtin_aarch64_set_fpcr64(mode); }
#else
#error "predictd does not know how to flush denormals on this processor"
#endif

// What the team's threads are left with. Their own earlier mode would not do, since a thread that
// OpenMP starts during a run inherits ours.
uint64_t RestingMode() { return GetFloatMode() & ~borrowed_bits; }

void SetTeamFloatMode(uint64_t mode) {
#pragma omp parallel
  if (omp_get_thread_num() != 0) SetFloatMode(mode);
}

// As `ParallelEach`, but it never leaves an item out.
void Share(int64_t count, Team::Body body) {
  const auto inside = [](auto loop) {
    const bool was_in_item = std::exchange(is_in_item, true);
    loop();
    is_in_item = was_in_item;
  };
  if (count > 1 && !is_in_item && ThreadCount() > 1) {
    return WithTeamStandingBy([&] { inside([&] { standing_by->Run(count, body); }); });
  }
  inside([&] {
    for (int64_t item = 0; item < count; ++item) body(item, 0);
  });
}

}  // namespace

ThreadCountScope::ThreadCountScope(int threads) : outer_threads_(omp_get_max_threads()) {
  omp_set_num_threads(threads);
}

ThreadCountScope::~ThreadCountScope() { omp_set_num_threads(outer_threads_); }

int ThreadCount() { return omp_get_max_threads(); }

FlushDenormalsScope::FlushDenormalsScope() : set_bits_(kFlushBits & ~GetFloatMode()) {
  borrowed_bits |= set_bits_;
  SetFloatMode(GetFloatMode() | set_bits_);
}

FlushDenormalsScope::~FlushDenormalsScope() {
  borrowed_bits &= ~set_bits_;
  SetFloatMode(GetFloatMode() & ~set_bits_);
}

void WithTeamStandingBy(absl::FunctionRef<void()> work) {
  if (standing_by != nullptr || is_in_item || ThreadCount() == 1) return work();
  Team team(ThreadCount());
  const uint64_t mode = GetFloatMode();
  const uint64_t resting_mode = RestingMode();
  Interruption* const run = Interruption::OfThisThread();
  // Always the whole team: libgomp ends the threads that a smaller region leaves out.
#pragma omp parallel
  if (const int thread = omp_get_thread_num(); thread == 0) {
    std::this_thread::yield();  // To a helper that has woken on this core, so that it can move.
    standing_by = &team;
    work();
    standing_by = nullptr;
    team.Dismiss();
  } else {
    SetFloatMode(mode);
    const Interruption::Scope scope(run);
    is_in_item = true;
    team.Help(thread);
    is_in_item = false;
    SetFloatMode(resting_mode);
  }
}

void WithTeamLentToLibrary(absl::FunctionRef<void()> work) {
  if (is_in_item || ThreadCount() == 1) return work();
  // The mode belongs to each thread, and the team's threads may be older than any setting of ours.
  SetTeamFloatMode(GetFloatMode());
  work();
  SetTeamFloatMode(RestingMode());
}

void ParallelEach(int64_t count, absl::FunctionRef<void(int64_t, int)> body) {
  Share(count, [&](int64_t item, int thread) {
    if (!IsInterrupted()) body(item, thread);
  });
}

void ParallelFor(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int64_t threads = ThreadCount();
  const int64_t worthwhile = count * std::min(cost, kMinPartCost) / kMinPartCost;
  int64_t parts = std::min(worthwhile, threads * kPartsPerThread);
  if (parts <= 1 || threads == 1) return body(0, count);
  if (parts > threads) parts -= parts % threads;
  Share(parts, [&](int64_t part, int /*thread*/) {
    body(count * part / parts, count * (part + 1) / parts);
  });
}

}  // namespace predictd::cpu
