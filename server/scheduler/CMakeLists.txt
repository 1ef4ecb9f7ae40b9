predictd_library(predictd_scheduler
  SOURCES
    alarm.cc batch.cc brief_plans.cc brief_runner.cc fair_queues.cc fitter.cc job.cc
    managed_device.cc parts.cc placement.cc planner.cc policy.cc refusal.cc scheduler.cc workers.cc
  PUBLIC predictd_runtime
  PRIVATE predictd_passes absl::cord absl::hash)
