// What must hold for any model, on seeded random ones. That optimising changes no answer is in
// backends/cpu/device_test.cc, and that live tensors never overlap is in memory_plan_test.cc.
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "core/backends/cpu/cpu_device.h"
#include "core/base/mutex.h"
#include "core/runtime/predictor.h"
#include "tests/core/support/random_network.h"
#include "tests/core/support/sketch.h"
#include "tests/support/simulated_gpu.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using Outputs = std::vector<Tensor>;

Outputs RunFresh(const std::shared_ptr<const Model>& model,
                 const std::shared_ptr<const Device>& device, const Tensor& x) {
  return Must(Must(Predictor::Create(model, device, SignatureOfX(x.shape()))).Run({&x, 1}));
}

TEST(Properties, RowsThatAreProvenIndependentGetTheAnswersThatTheyGetAlone) {
  constexpr uint32_t kModels = 60;
  uint32_t proven = 0;
  for (uint32_t seed = 1; seed <= kModels; ++seed) {
    const auto model = DrawModel(seed);
    const auto device = cpu::NewDevice({.threads = static_cast<int>(1 + seed % 3)});
    const int64_t rows = 2 + seed % 7;
    const Tensor x = RandomTensor({rows, seed % 2 == 0 ? 3 : 32, 5 + seed % 17, 18}, seed);
    const Predictor joined = Must(Predictor::Create(model, device, SignatureOfX(x.shape())));
    if (!joined.row_independence().ok()) continue;
    ++proven;
    const Outputs together = Must(joined.Run({&x, 1}));
    for (int64_t row = 0; row < rows; ++row) {
      const Outputs alone = RunFresh(model, device, x.Rows(row, 1));
      for (size_t i = 0; i < alone.size(); ++i) {
        ASSERT_TRUE(TensorsAgree(together[i].Rows(row, 1), alone[i], 1e-5))
            << "seed " << seed << ", row " << row << ", output " << i;
      }
    }
  }
  EXPECT_GT(proven, kModels / 2);
  EXPECT_LT(proven, kModels);
}

// Handles that any thread may add, use or free. Only they keep their models alive.
class HandlePool {
 public:
  struct Handle {
    Predictor predictor;
    size_t shape;
  };

  void Add(Handle handle) {
    const MutexLock lock(mutex_);
    handles_.push_back(std::move(handle));
  }

  // Some handle, if there is one. The caller may then hold the last copy.
  std::optional<Handle> Pick(size_t dice, bool removes) {
    const MutexLock lock(mutex_);
    if (handles_.empty()) return std::nullopt;
    std::swap(handles_[dice % handles_.size()], handles_.back());
    Handle handle = handles_.back();
    if (removes) handles_.pop_back();
    return handle;
  }

 private:
  Mutex mutex_;
  std::vector<Handle> handles_ ABSL_GUARDED_BY(mutex_);
};

class RandomUse {
 public:
  RandomUse(uint32_t seed, std::shared_ptr<const Device> device)
      : seed_(seed), device_(std::move(device)) {
    for (const Shape& shape : {Shape{1, 16, 9, 8}, Shape{2, 16, 9, 8}, Shape{5, 16, 9, 8},
                               Shape{1, 16, 20, 21}, Shape{4, 16, 20, 21}}) {
      inputs_.push_back(RandomTensor(shape, seed));
      expected_.push_back(RunFresh(DrawModel(seed), device_, inputs_.back()));
    }
  }

  void Play(uint32_t thread) {
    std::mt19937 random(seed_ * 100 + thread);
    const auto workspace = device_->NewWorkspace();
    for (int move = 0; move < 60; ++move) {
      const size_t choice = random() % 10;
      const size_t shape = random() % inputs_.size();
      const auto handle = pool_.Pick(random(), /*removes=*/choice < 3);
      if (!handle || choice == 3) {
        Create(handle ? handle->predictor.model() : NewModel(), shape);
      } else if (choice == 4 || choice == 5) {
        Reshape(handle->predictor, shape);
      } else if (choice > 0) {
        Run(*handle, *workspace);
      }
    }
  }

 private:
  // Plans are evicted while they are in use.
  std::shared_ptr<const Model> NewModel() const {
    return DrawModel(seed_, {.plan_cache = {.max_plans = 2}});
  }

  void Create(const std::shared_ptr<const Model>& model, size_t shape) {
    const Signature signature = SignatureOfX(inputs_[shape].shape());
    pool_.Add({Must(Predictor::Create(model, device_, signature)), shape});
  }

  void Reshape(const Predictor& predictor, size_t shape) {
    EXPECT_FALSE(predictor.Reshape(std::vector<NamedShape>{{"x", {-1}}}).ok());
    const std::vector<NamedShape> shapes = {{"x", inputs_[shape].shape()}};
    pool_.Add({Must(predictor.Reshape(shapes)), shape});
  }

  void Run(const HandlePool::Handle& handle, Workspace& workspace) const {
    const Outputs found = Must(handle.predictor.Run({&inputs_[handle.shape], 1}, workspace));
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_TRUE(TensorsAgree(found[i], expected_[handle.shape][i])) << "seed " << seed_;
    }
  }

  uint32_t seed_;
  std::shared_ptr<const Device> device_;
  std::vector<Tensor> inputs_;
  std::vector<Outputs> expected_;
  HandlePool pool_;
};

TEST(Properties, HandlesUsedInAnyOrderOnAnyThreadAnswerExactlyAsFreshOnes) {
  for (uint32_t seed = 1; seed <= 8; ++seed) {
    RandomUse use(seed, seed % 4 == 0 ? GpuUnderTest() : cpu::NewDevice({.threads = 2}));
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (uint32_t thread = 0; thread < 3; ++thread) {
      threads.emplace_back([&use, thread] { use.Play(thread); });
    }
  }
}

}  // namespace
}  // namespace predictd::test
