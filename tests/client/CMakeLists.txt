predictd_test(ctl_test
  SOURCES bench_test.cc ctl_test.cc
  PRIVATE predictd_client predictd_ctl)

# For tests/deploy/test_replicas.py.
predictd_program(client_traffic
  SOURCES traffic_main.cc
  PRIVATE predictd_client)
