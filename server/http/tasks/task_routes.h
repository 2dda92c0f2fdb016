#pragma once

#include <vector>

#include "server/http/route_table.h"

// Each function adds the routes that one family of clients calls. docs/tasks.md has their requests and replies.
namespace cameo::server {

void add_openai_routes(std::vector<Route>& routes);
void add_completion_routes(std::vector<Route>& routes, Refuse refuse);  // These are some of OpenAI's.
void add_audio_routes(std::vector<Route>& routes, Refuse refuse);       // So are these.
void add_cohere_routes(std::vector<Route>& routes);

// These are Triton's `generate` and `generate_stream`.
void add_generate_routes(std::vector<Route>& routes);

// TEI is Hugging Face's text-embeddings-inference.
void add_tei_routes(std::vector<Route>& routes);

// InferenceClient, from huggingface_hub, posts every task to the URL of its model.
void add_inference_client_routes(std::vector<Route>& routes);

}  // namespace cameo::server
