# Only the messages are generated. gRPC's stubs take longer to compile than all the rest, and the server and the client
# do better with its generic interfaces.
find_package(Protobuf REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  list(APPEND generated ${PROJECT_BINARY_DIR}/generated/proto/${name}.pb.cc)
  list(APPEND generated ${PROJECT_BINARY_DIR}/generated/proto/${name}.pb.h)
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}/generated ${schemas}
  DEPENDS ${schemas})

cameo_layer()
target_sources(cameo_proto PRIVATE ${generated})
target_include_directories(cameo_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>)
target_link_libraries(cameo_proto PUBLIC cameo_proto_internals cameo_ops protobuf::libprotobuf PRIVATE fmt::fmt)

# Only the inference request and its reply are worth the optimizer's time.
list(FILTER generated EXCLUDE REGEX "infer\\.pb")
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -O0)
