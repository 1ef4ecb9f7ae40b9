// Calls a server over gRPC. Link `predictd::client`. docs/embedding.md lists the names that later
// versions keep.
#pragma once

#include "client/client.h"  // IWYU pragma: export
