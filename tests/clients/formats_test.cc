// Files that NumPy itself wrote are tested through the command, in tests/e2e/cli.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "clients/formats/json_builder.h"
#include "clients/formats/json_reader.h"
#include "clients/formats/npy.h"
#include "tasks/support/numbers.h"

namespace cameo {
namespace {

using Shape = std::vector<int64_t>;

template <typename T>
std::vector<T> elements(const Tensor& tensor) {
  const auto values = tensor.values<T>();
  return {values.begin(), values.end()};
}

template <typename Action>
testing::AssertionResult refused(std::string_view words, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::string json_of(const Tensor& tensor, const Port& port = {}) {
  JsonBuilder json;
  json.value(tensor, port);
  return json.text();
}

std::string npy_with(const std::string& header, const std::string& data = "") {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(ConvertSafely, RoundsFloatsButKeepsThemInRange) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor converted = convert_safely(Tensor::of<double>({4}, {0.1, 1e-300, -kInfinity, NAN}), DType::kFloat32);
  EXPECT_EQ(json_of(converted), "[0.1,0.0,-Infinity,NaN]\n");
  EXPECT_TRUE(refused("element 1, 1e+39", [] { convert_safely(Tensor::of<double>({2}, {1, 1e39}), DType::kFloat32); }));
  EXPECT_TRUE(refused("float16", [] { convert_safely(Tensor::of<float>({}, {70000}), DType::kFloat16); }));
}

TEST(ConvertSafely, NeverChangesAnInteger) {
  EXPECT_EQ(elements<int64_t>(convert_safely(Tensor::of<int32_t>({2}, {-5, 7}), DType::kInt64)), Shape({-5, 7}));
  EXPECT_TRUE(refused("4294967297", [] { convert_safely(Tensor::of<int64_t>({}, {4294967297}), DType::kInt32); }));
  EXPECT_TRUE(refused("-1", [] { convert_safely(Tensor::of<int64_t>({}, {-1}), DType::kUint64); }));
  EXPECT_TRUE(refused("16777217", [] { convert_safely(Tensor::of<int32_t>({}, {16777217}), DType::kFloat32); }));
  EXPECT_TRUE(refused("0.5", [] { convert_safely(Tensor::of<float>({}, {0.5}), DType::kInt64); }));
  EXPECT_TRUE(refused("e+18", [] { convert_safely(Tensor::of<double>({}, {0x1p63}), DType::kInt64); }));
  EXPECT_TRUE(refused("bool", [] { convert_safely(Tensor::of<int32_t>({}, {2}), DType::kBool); }));
}

TEST(ConvertSafely, DoesNotParseText) {
  EXPECT_TRUE(refused("holds string", [] { convert_safely(Tensor::of<std::string>({}, {"1"}), DType::kInt64); }));
}

TEST(Npy, ReadsAHeaderFromPython2) {
  const Tensor tensor = parse_npy(npy_with("{'shape': (1L, 2L), 'fortran_order': False, 'descr': '|i1'}", "\x01\xff"));
  EXPECT_EQ(json_of(tensor), "[[1,-1]]\n");
}

TEST(Npy, RefusesAShapeThatTheDataCannotFill) {
  for (const std::string shape : {"(1000000000000,)", "(4294967296, 4294967296)", "(-1,)", "(2"}) {
    EXPECT_THROW(parse_npy(npy_with("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}")), Error)
        << shape;
  }
}

TEST(Npy, KeepsStringsThatAreNotUtf8) {
  const std::vector<std::string> texts = {"caf\xe9", "", "tea"};
  EXPECT_EQ(elements<std::string>(parse_npy(serialize_npy(Tensor::of({3}, texts)))), texts);
}

TEST(Npy, WidensTypesThatNumPyLacks) {
  const Tensor numbers = Tensor::of<float>({2}, {-3, 2});
  EXPECT_EQ(elements<float>(parse_npy(serialize_npy(numbers.cast(DType::kBfloat16)))), std::vector<float>({-3, 2}));
  EXPECT_EQ(elements<int8_t>(parse_npy(serialize_npy(numbers.cast(DType::kInt4)))), std::vector<int8_t>({-3, 2}));
}

TEST(Npy, EveryPrefixOfAFileIsRefused) {
  const std::string whole = serialize_npy(Tensor::of<float>({2, 2}, {1, 2, 3, 4}));
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_THROW(parse_npy(whole.substr(0, size)), Error) << size;
}

TEST(Json, KeepsTheExtremesOfIntegers) {
  for (const auto& [dtype, text] : {std::pair{DType::kInt64, "[-9223372036854775808,9223372036854775807]\n"},
                                    {DType::kUint64, "[0,18446744073709551615]\n"}}) {
    EXPECT_EQ(json_of(parse_json_input(text, {.dtype = dtype})), text);
  }
  EXPECT_TRUE(refused("int64", [] { parse_json_input("9223372036854775808", {.dtype = DType::kInt64}); }));
  EXPECT_TRUE(refused("300", [] { parse_json_input("300", {.dtype = DType::kUint8}); }));
}

TEST(Json, FloatsSurviveTheRoundTrip) {
  std::mt19937 random(1);
  std::vector<float> floats;
  while (floats.size() < 1000) {
    if (const auto value = std::bit_cast<float>(static_cast<uint32_t>(random())); !std::isnan(value))
      floats.push_back(value);
  }
  EXPECT_EQ(elements<float>(parse_json_input(json_of(Tensor::of({1000}, floats)), {.dtype = DType::kFloat32})), floats);
}

TEST(Json, ReadsNumbersAtTheEdgesOfADouble) {
  const Port port{.dtype = DType::kFloat64};
  EXPECT_EQ(json_of(parse_json_input("[1e-400, 4.9e-324, 1.7976931348623157e308]", port)),
            "[0.0,5e-324,1.7976931348623157e+308]\n");
  EXPECT_EQ(json_of(parse_json_input("0." + std::string(400, '0') + "1", port)), "0.0\n");
  EXPECT_EQ(json_of(parse_json_input("0.00000000001e-2147483639", port)), "0.0\n");
  EXPECT_THROW(parse_json_input("1e400", port), Error);
  EXPECT_THROW(parse_json_input("9e308", port), Error);
}

TEST(Json, AnEmptyListTakesItsInnerAxesFromThePort) {
  const Port port{.dtype = DType::kFloat32, .shape = {{{-1, "rows"}, {3}}}};
  EXPECT_EQ(parse_json_input("[]", port).shape(), Shape({0, 3}));
}

TEST(Json, SaysWhereListsAreRagged) {
  const Port port{.dtype = DType::kInt64};
  EXPECT_TRUE(refused("at [1] is a list of 1", [&] { parse_json_input("[[1, 2], [3]]", port); }));
  EXPECT_TRUE(refused("at [0, 1] is a list of 0", [&] { parse_json_input("[[1, []]]", port); }));
}

TEST(Json, AllowsCommentsAndTrailingCommas) {
  EXPECT_EQ(json_of(parse_json_input("// ids\n[[1, /* two */ 2,],]", {.dtype = DType::kInt64})), "[[1,2]]\n");
}

TEST(Json, RefusesDeepNesting) {
  const std::string deep = std::string(100000, '[') + std::string(100000, ']');
  EXPECT_TRUE(refused("limit", [&] { parse_json_input(deep, {.dtype = DType::kFloat32}); }));
}

TEST(Json, ContainersSurviveTheRoundTrip) {
  const Port sequence{.dtype = DType::kOptional, .contents = {DType::kSequence, DType::kInt32}};
  const Port map{.dtype = DType::kMap, .contents = {DType::kInt64, DType::kFloat32}};
  for (const auto& [port, text] : {std::pair{sequence, "[[1,2],[[3]],4]\n"},
                                   {sequence, "null\n"},
                                   {map, "{\"7\":0.5,\"-1\":2.0}\n"},
                                   {map, "{}\n"}}) {
    EXPECT_EQ(json_of(parse_json_input(text, port)), text);
  }
}

TEST(Json, LabelsBecomeKeys) {
  EXPECT_EQ(json_of(Tensor::of<float>({1, 2}, {0.25, 0.75}), {.labels = {"no", "\"yes\""}}),
            "[{\"no\":0.25,\"\\\"yes\\\"\":0.75}]\n");
}

}  // namespace
}  // namespace cameo
