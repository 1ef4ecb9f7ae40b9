predictd_library(predictd_introspection
  SOURCES descriptions.cc gradients.cc introspector.cc operators.cc
  PUBLIC predictd_service
  PRIVATE predictd_describe predictd_operators)
