#pragma once

#include "server/http/message.h"
#include "server/request/inference.h"
#include "server/request/shared_memory.h"

namespace cameo::server::http_codec {

// Reads JSON and the binary tensors that follow it, which are used in place where they are aligned.
void decode(const HttpRequestPtr& request, int max_depth, const SharedMemory& shared, Inference& inference);

// Returns how many bytes of outputs `encode` will have to write as text.
size_t bytes_as_text(const Inference& inference);

HttpResponse encode(const Inference& inference);

}  // namespace cameo::server::http_codec
