#pragma once

#include <memory>

#include "server/grpc/calls.h"

// These are gRPC's health and reflection services. The library has its own, but they would parse a message of any size
// and keep any number of calls open, outside the memory limit.
namespace cameo::server {

inline constexpr const char* kInferenceService = "inference.GRPCInferenceService";
inline constexpr const char* kHealthService = "grpc.health.v1.Health";
inline constexpr const char* kReflectionService = "grpc.reflection.v1alpha.ServerReflection";

std::shared_ptr<GrpcCall> new_health_check(GrpcPort& port);
std::shared_ptr<GrpcCall> new_health_watch(GrpcPort& port);
std::shared_ptr<GrpcCall> new_reflection_call(GrpcPort& port);

}  // namespace cameo::server
