// Gives arbitrary bytes to the reader of tables or of photos, as $READER says. It may refuse them, but it must not
// crash or report an internal error.

#include <cstdlib>
#include <utility>

#include "cameo/memory.h"
#include "tasks/pictures/picture_input.h"
#include "tasks/support/errors.h"
#include "tasks/tables/row_writer.h"
#include "tasks/tables/table_reader.h"

namespace cameo {
namespace {

constexpr size_t kMemoryLimit = 32 << 20;

Port port(const std::string& name, DType dtype, std::vector<Extent> shape) {
  return {name, dtype, {}, std::move(shape)};
}

template <typename Action>
void allowing_refusal(const Action& action) {
  if (const std::optional<Error> error = attempt(action); error && error->code() == ErrorCode::kInternal)
    throw Error(*error);
}

void read_table(std::string_view bytes, const std::vector<Port>& inputs, const Parameters& parameters) {
  const tables::TableOptions options(parameters);
  tables::RowWriter csv(tables::RowFormat::kCsv), json(tables::RowFormat::kJson);
  const auto write = [&](tables::TableBatch& batch) {
    std::vector<tables::Column> columns;
    columns.reserve(batch.inputs.size());
    for (const auto& [name, tensor] : batch.inputs) columns.push_back({name, tensor});
    columns = tables::with_kept(batch.kept, options.keep, columns);
    csv.write(columns);
    json.write(columns);
  };
  allowing_refusal(
      [&] { tables::TableReader(inputs, "").read([&] { return std::exchange(bytes, {}); }, options, write); });
}

void read_tables(std::string_view bytes) {
  const std::vector named = {port("amount", DType::kFloat16, {{-1}}), port("count", DType::kInt8, {{-1}, {1}}),
                             port("kind", DType::kString, {{-1}})};
  const std::vector matrix = {port("x", DType::kFloat32, {{-1}, {2}})};
  read_table(bytes, named, {{"keep", std::string("id")}});
  read_table(bytes, matrix, {});
  read_table(bytes, matrix, {{"keep", std::string("1")}, {"header", false}});
}

void read_photo(std::string_view bytes) {
  for (const char* resize : {"crop", "letterbox"}) {
    const PictureInput input(port("x", DType::kFloat32, {{1}, {3}, {8}, {8}}), {}, "",
                             PictureOptions({{"resize", resize}, {"normalize", "unit"}}));
    allowing_refusal([&] { input.prepare(bytes); });
  }
}

}  // namespace
}  // namespace cameo

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const bool is_table = std::getenv("READER") == std::string_view("table");
  cameo::set_memory_limit(cameo::kMemoryLimit);
  (is_table ? cameo::read_tables : cameo::read_photo)({reinterpret_cast<const char*>(data), size});
  return 0;
}
