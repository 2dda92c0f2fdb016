#include "clients/formats/npz.h"

#include <zip.h>

#include <algorithm>
#include <deque>
#include <memory>

#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/npy.h"

namespace cameo {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

std::string describe_error(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

Tensor read_entry(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) throw bad_input("cannot unpack it: {}", zip_strerror(archive));

  // The buffer is a tensor, so that it counts against the memory limit. It has one byte more than the entry, because
  // reading to the very end makes libzip verify the checksum. libzip does not check the size that the entry declares,
  // and its old releases misplace what they inflate if asked for 4 GiB at once.
  constexpr int64_t kMostAtOnce = 1 << 30;
  Tensor buffer(DType::kUint8, {static_cast<int64_t>(std::min(entry.size, zip_uint64_t{1} << 62) + 1)});
  int64_t count = 0;
  for (int64_t got = 1; got > 0; count += got) {
    got = zip_fread(file.get(), buffer.data() + count, std::min(kMostAtOnce, buffer.size() - count));
    if (got < 0 || count + got == buffer.size()) {
      throw bad_input("it is damaged ({}); copy the archive again", zip_file_strerror(file.get()));
    }
  }
  return parse_npy({reinterpret_cast<const char*>(buffer.data()), static_cast<size_t>(count)});
}

}  // namespace

std::vector<NamedTensor> read_npz(const std::string& path) {
  int code = ZIP_ER_OK;
  const Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!archive) {
    const std::string cause = describe_error(code);
    // read_file gives a better error for a missing file or a Git LFS pointer.
    const size_t size = read_file(path).size();
    throw bad_input("its {} bytes are not a whole .npz archive ({}); save it again with numpy.savez", size, cause);
  }

  std::vector<NamedTensor> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) throw bad_input("{}", zip_strerror(archive.get()));
    const std::string name = entry.name;
    if (!name.ends_with(kSuffix)) throw bad_input("'{}' in it is not an array; save the inputs with numpy.savez", name);
    arrays.push_back(
        {name.substr(0, name.size() - kSuffix.size()), within(name, [&] { return read_entry(archive.get(), entry); })});
  }
  return arrays;
}

void write_npz(const std::string& path, const std::vector<NamedTensor>& arrays) {
  int code = ZIP_ER_OK;
  Archive archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code), zip_discard);
  if (!archive) throw bad_input("cannot write it: {}", describe_error(code));

  std::deque<std::string> contents;  // libzip reads these only when the archive is closed.
  for (const auto& [name, tensor] : arrays) {
    const std::string& bytes = contents.emplace_back(serialize_npy(tensor));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) {
      zip_source_free(source);
      throw bad_input("cannot add '{}' to it: {}", name, zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) throw bad_input("cannot write it: {}", zip_strerror(archive.get()));
  std::ignore = archive.release();
}

}  // namespace cameo
