predictd_library(predictd_runtime
  SOURCES
    constant_cache.cc cross_check.cc gradient_graph.cc gradients.cc interpreter.cc memory_plan.cc
    model.cc plan.cc plan_cache.cc predictor.cc probes.cc recorder.cc routine.cc saliency.cc
  PUBLIC predictd_graph absl::flat_hash_map absl::function_ref
  PRIVATE predictd_passes)
