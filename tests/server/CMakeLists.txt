predictd_test(server_test
  SOURCES
    brief_runs_test.cc devices_test.cc fair_queues_test.cc infer_messages_test.cc metrics_test.cc
    policy_test.cc rig.cc rollout_test.cc scan_test.cc scheduler_rig.cc scheduler_test.cc
    service_test.cc
  PRIVATE predictd_cpu predictd_daemon predictd_simulated_gpu)

# For tests/e2e/test_admission.py.
predictd_program(grpc_flood
  SOURCES flood_main.cc
  PRIVATE PkgConfig::grpc)
