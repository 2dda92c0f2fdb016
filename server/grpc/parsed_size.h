#pragma once

#include <cstddef>

namespace google::protobuf {
class Descriptor;
namespace io {
class ZeroCopyInputStream;
}
}  // namespace google::protobuf

namespace cameo::server {

// Returns the most memory that parsing `wire` as a `type` can take, and allocates none itself. The size of a message
// says little about that: a long string hardly grows, while a flood of tiny fields grows fiftyfold.
size_t parsed_size_bound(google::protobuf::io::ZeroCopyInputStream& wire, const google::protobuf::Descriptor& type);

}  // namespace cameo::server
