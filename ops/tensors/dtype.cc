#include "cameo/dtype.h"

#include "cameo/tensor.h"

namespace cameo {
namespace {

enum class Family { kOther, kFloat, kSigned, kUnsigned };

struct Facts {
  std::string_view name;
  size_t size;
  Family family;
};

constexpr Facts facts_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return {"float64", 8, Family::kFloat};
    case DType::kFloat32: return {"float32", 4, Family::kFloat};
    case DType::kFloat16: return {"float16", 2, Family::kFloat};
    case DType::kBfloat16: return {"bfloat16", 2, Family::kFloat};
    case DType::kFloat8E4M3Fn: return {"float8_e4m3fn", 1, Family::kFloat};
    case DType::kFloat8E4M3Fnuz: return {"float8_e4m3fnuz", 1, Family::kFloat};
    case DType::kFloat8E5M2: return {"float8_e5m2", 1, Family::kFloat};
    case DType::kFloat8E5M2Fnuz: return {"float8_e5m2fnuz", 1, Family::kFloat};
    case DType::kFloat8E8M0: return {"float8_e8m0fnu", 1, Family::kFloat};
    case DType::kFloat6E2M3: return {"float6_e2m3fn", 1, Family::kFloat};
    case DType::kFloat6E3M2: return {"float6_e3m2fn", 1, Family::kFloat};
    case DType::kFloat4E2M1: return {"float4_e2m1fn", 1, Family::kFloat};
    case DType::kInt64: return {"int64", 8, Family::kSigned};
    case DType::kInt32: return {"int32", 4, Family::kSigned};
    case DType::kInt16: return {"int16", 2, Family::kSigned};
    case DType::kInt8: return {"int8", 1, Family::kSigned};
    case DType::kInt4: return {"int4", 1, Family::kSigned};
    case DType::kInt2: return {"int2", 1, Family::kSigned};
    case DType::kUint64: return {"uint64", 8, Family::kUnsigned};
    case DType::kUint32: return {"uint32", 4, Family::kUnsigned};
    case DType::kUint16: return {"uint16", 2, Family::kUnsigned};
    case DType::kUint8: return {"uint8", 1, Family::kUnsigned};
    case DType::kUint4: return {"uint4", 1, Family::kUnsigned};
    case DType::kUint2: return {"uint2", 1, Family::kUnsigned};
    case DType::kBool: return {"bool", 1, Family::kOther};
    case DType::kString: return {"string", sizeof(std::string), Family::kOther};
    case DType::kSequence: return {"sequence", sizeof(Tensor), Family::kOther};
    case DType::kOptional: return {"optional", sizeof(Tensor), Family::kOther};
    case DType::kMap: return {"map", sizeof(Tensor), Family::kOther};
    case DType::kUndefined: break;
  }
  return {"undefined", 0, Family::kOther};
}

}  // namespace

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }

size_t size_of(DType dtype) { return facts_of(dtype).size; }

bool is_float(DType dtype) { return facts_of(dtype).family == Family::kFloat; }

bool is_integer(DType dtype) {
  const Family family = facts_of(dtype).family;
  return family == Family::kSigned || family == Family::kUnsigned;
}

bool is_signed(DType dtype) {
  const Family family = facts_of(dtype).family;
  return family == Family::kSigned || family == Family::kFloat;
}

}  // namespace cameo
