find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

predictd_library(predictd_grpc
  SOURCES
    field_count.cc goaway.cc listener.cc reactor.cc server.cc stream_call.cc unary_call.cc unread_call.cc
    upload_gate.cc
  PUBLIC predictd_service
  PRIVATE predictd_introspection predictd_log ${GRPC_REFLECTION})
