#pragma once

struct grpc_server;

namespace predictd::server {

// Tells the client of each open connection to take its next call to a new one. Calls that are open
// or on their way are served as usual, and so are new connections. It ends in-process channels, and
// a later call on one would crash. With a gRPC other than 1.51 it does nothing, and returns false.
bool SendGoaways(grpc_server* server);

}  // namespace predictd::server
