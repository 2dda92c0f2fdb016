#include "engine/compiler/onnx/file/wrong_format.h"

#include <fmt/core.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <string_view>

#include "cameo/error.h"

namespace cameo::onnx {
namespace {

using namespace std::string_view_literals;

struct Format {
  size_t offset;
  std::string_view magic;
  const char* name;
  const char* cure;
};

constexpr const char* kUnpack = "unpack it and give the .onnx file inside";
constexpr const char* kUseOptimum = "export the model to ONNX, as with `optimum-cli export onnx`";

constexpr Format kFormats[] = {
    {4, "ORTM", "in ONNX Runtime's own .ort format", "give the .onnx file that it was converted from"},
    {4, "TFL3", "a TFLite model", "convert it to ONNX, as with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, as Keras saves", "convert it to ONNX, as with tf2onnx"},
    {0, "GGUF", "a GGUF file", kUseOptimum},
    {6, "\0\0{"sv, "a safetensors file, which holds weights and no graph", kUseOptimum},
    {0, "\x80\x02", "a pickle, such as a PyTorch checkpoint", "export the model with torch.onnx.export"},
    {0, "\x80\x03", "a pickle", "export the model to ONNX from the library that trained it"},
    {0, "\x80\x04", "a pickle", "export the model to ONNX from the library that trained it"},
    {0, "\x80\x05", "a pickle", "export the model to ONNX from the library that trained it"},
    {0, "\x93NUMPY", "a NumPy array", "give it as an input, and an .onnx file as the model"},
    {0, "PK\x03\x04", "a zip archive", kUnpack},
    {0, "\x1f\x8b", "a gzip archive", kUnpack},
    {0, "BZh", "a bzip2 archive", kUnpack},
    {1, "7zXZ", "an xz archive", kUnpack},
    {0, "7z\xbc\xaf", "a 7z archive", kUnpack},
    {0, "\x28\xb5\x2f\xfd", "a zstd archive", kUnpack},
    {257, "ustar", "a tar archive", kUnpack},
};

[[noreturn]] void refuse(std::string_view what, std::string_view cure) {
  throw Error(ErrorCode::kInvalidModel, fmt::format("it is {}; {}", what, cure));
}

// Returns the text in lower case, and without the byte-order mark and white space that may come first.
std::string as_text(std::string head) {
  head.erase(0, head.find_first_not_of("\xef\xbb\xbf \t\r\n"));
  std::transform(head.begin(), head.end(), head.begin(), [](unsigned char c) { return std::tolower(c); });
  return head;
}

constexpr const char* kUseRawLink =
    "download it again from the raw link (on Hugging Face, /resolve/ in place of /blob/), logged in if need be";

}  // namespace

void refuse_folder(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return;
  std::string folder;
  for (const char c : path) folder += c == '/' ? "/" : std::string{'\\', c};
  glob_t found{};
  glob((folder + "/*.onnx").c_str(), 0, nullptr, &found);
  glob((folder + "/*/*.onnx").c_str(), GLOB_APPEND, nullptr, &found);
  std::string models;
  for (size_t i = 0; i < found.gl_pathc; ++i) models += fmt::format("\n  {}", found.gl_pathv[i]);
  globfree(&found);
  refuse("a folder",
         models.empty() ? "give an .onnx file (the folder holds none)" : "give one of its models:" + models);
}

void refuse_failed_download(const File& file) {
  const std::string text = as_text(file.head());
  if (text.starts_with("version https://git-lfs")) {
    const size_t size = text.find("\nsize ");
    const int64_t bytes = size == std::string::npos ? 0 : std::strtoll(&text[size + 6], nullptr, 10);
    refuse(fmt::format("a Git LFS pointer to {} bytes", bytes), "run `git lfs pull` to fetch them");
  }
  if (text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml")) {
    refuse("a web page (HTML or XML)", kUseRawLink);
  }
}

void refuse_other_format(const std::string& path, const File& file) {
  if (file.size() == 0) refuse("empty (0 bytes)", "download or export it again");
  refuse_failed_download(file);
  const std::string head = file.head();
  if (head.starts_with("PK") && head.find(".pkl") != std::string::npos) {
    refuse("a PyTorch checkpoint, not an ONNX model", "export the model with torch.onnx.export");
  }
  for (const Format& format : kFormats) {
    if (head.size() > format.offset && head.compare(format.offset, format.magic.size(), format.magic) == 0) {
      refuse(fmt::format("{}, not an ONNX model", format.name), format.cure);
    }
  }
  if (path.ends_with("_data") || path.ends_with(".data")) {
    refuse("the external data of a model, not the model", "give the .onnx file that lies beside it");
  }
  const std::string text = as_text(head);
  const auto is_printable = [](unsigned char c) { return c >= ' ' || std::isspace(c); };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_printable)) {
    const char* kind = text[0] == '{' || text[0] == '[' ? "JSON" : text[0] == '<' ? "a web page (HTML or XML)" : "text";
    refuse(fmt::format("{}, not an ONNX model", kind), fmt::format("if it is a server's error, {}", kUseRawLink));
  }
}

}  // namespace cameo::onnx
