// gRPC's public way to send GOAWAY is `Shutdown`, which cancels the calls that cross it. So this
// leans on two of its internals, and only in the release whose internals are known and tested.
#include "server/grpc/goaway.h"

#include <dlfcn.h>
#include <grpc/byte_buffer.h>
#include <grpc/slice.h>
#include <grpcpp/grpcpp.h>

namespace predictd::server {
namespace {

using Function = void (*)(void*);

// gRPC's inner functions need the thread to have an ExecCtx, which no header offers. A buffer frees
// its slices under one.
void CallWithinGrpc(Function function, void* argument) {
  char byte = 0;
  grpc_slice slice = grpc_slice_new_with_user_data(&byte, 1, function, argument);
  grpc_byte_buffer* const buffer = grpc_raw_byte_buffer_create(&slice, 1);
  grpc_slice_unref(slice);
  grpc_byte_buffer_destroy(buffer);
}

}  // namespace

bool SendGoaways(grpc_server* server) {
  // grpc_core::Server::SendGoaways(), whose `this` is the C interface's handle.
  void* const send = dlsym(RTLD_DEFAULT, "_ZN9grpc_core6Server11SendGoawaysEv");
  if (send == nullptr || !grpc::Version().starts_with("1.51.")) return false;
  CallWithinGrpc(reinterpret_cast<Function>(send), server);
  return true;
}

}  // namespace predictd::server
