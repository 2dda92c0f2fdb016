#include "clients/cli/photos/run_photos.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <future>
#include <numeric>
#include <set>

#include "clients/cli/outputs/row_output.h"
#include "clients/cli/photos/drawing.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/picture_file.h"
#include "engine/codecs/image_file.h"
#include "tasks/file_input.h"

namespace cameo::cli {
namespace {

namespace fs = std::filesystem;

using tables::Column;

// This many photos make a batch, and still keep the progress bar moving.
constexpr size_t kPhotosAtATime = 4;

// Decides where the copy of each photo goes. --draw names a folder or, for one photo, a file.
class Drawings {
 public:
  Drawings(const std::vector<Photo>& photos, const std::string& target)
      : target_(target), is_file_(is_picture(extension_of(target))) {
    if (target.empty()) return;
    if (is_file_ && (photos.size() > 1 || extension_of(target) == ".webp")) {
      throw bad_input("--draw takes a folder or, for one photo, a .jpg or .png file");
    }
    std::set<fs::path> originals, copies;
    for (const Photo& photo : photos) originals.insert(fs::weakly_canonical(photo.path));
    for (const Photo& photo : photos) {
      const fs::path copy = fs::weakly_canonical(path_for(photo));
      if (originals.contains(copy)) {
        throw bad_input("--draw would overwrite {}, which this command reads; choose another name", copy.string());
      }
      if (!copies.insert(copy).second) throw bad_input("--draw would save two photos as {}", copy.string());
    }
  }

  explicit operator bool() const { return !target_.empty(); }

  void save(const Photo& photo, std::string_view file, const std::vector<Mark>& marks) const {
    const fs::path path = path_for(photo);
    if (!is_file_) fs::create_directories(path.parent_path());
    const Tensor pixels = with_marks(file, marks);
    within(path, [&] { write_file(path, extension_of(path) == ".png" ? encode_png(pixels) : encode_jpeg(pixels)); });
  }

 private:
  fs::path path_for(const Photo& photo) const {
    return is_file_ ? target_ : target_ / (extension_of(photo.name) == ".webp" ? photo.name + ".png" : photo.name);
  }

  const fs::path target_;
  const bool is_file_;
};

const Tensor& column_named(const std::vector<Column>& columns, std::string_view name) {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end())
    throw bad_input("--draw needs a model that finds objects, and this one gives no {}", name);
  return found->values;
}

std::vector<Mark> marks_on(const Photo& photo, const std::vector<Column>& columns) {
  const std::span<const float> edges = column_named(columns, "box").values<float>();
  const std::span<const std::string> files = column_named(columns, "file").values<std::string>();
  if (edges.size() != 4 * files.size()) throw bad_input("a box must have four edges");
  std::vector<Mark> marks;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i] != photo.path) continue;
    marks.push_back({{edges[4 * i], edges[4 * i + 1], edges[4 * i + 2], edges[4 * i + 3]},
                     column_named(columns, "class_id").values<int64_t>()[i],
                     fmt::format("{:.30} {:.2f}", column_named(columns, "label").values<std::string>()[i],
                                 column_named(columns, "score").values<float>()[i])});
  }
  return marks;
}

// Puts the name of each entry's photo first, in place of its row.
std::vector<Column> columns_of(const std::vector<Photo>& photos, const std::vector<NamedTensor>& outputs) {
  std::vector<int64_t> rows(photos.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<Column> columns = {{"file"}};
  for (const auto& [name, tensor] : outputs) {
    if (name == "row") {
      rows.assign(tensor.values<int64_t>().begin(), tensor.values<int64_t>().end());
    } else {
      columns.push_back({name, tensor});
      if (name == "box") columns.back().labels = {"xmin", "ymin", "xmax", "ymax"};
    }
  }
  Tensor& files = columns.front().values = Tensor(DType::kString, {std::ssize(rows)});
  std::ranges::transform(rows, files.values<std::string>().begin(), [&](int64_t row) { return photos.at(row).path; });
  tables::check_rows(columns, std::ssize(rows));
  return columns;
}

// Holds what became of a few photos.
struct Group {
  std::vector<Column> columns;
  std::vector<Error> failures;
};

class GroupRunner {
 public:
  GroupRunner(const CallWithPhotos& call, const Drawings& drawings) : call_(call), drawings_(drawings) {}

  Group operator()(std::span<const Photo> given) const {
    Group group;
    std::vector<Photo> photos(given.begin(), given.end());
    const std::optional<Error> error = attempt([&] { group.columns = answer(photos); });
    if (!error) return group;
    // Only a file's own fault lets the work go on. Any other would come again with every photo.
    std::erase_if(photos, [&](const Photo& photo) {
      const std::optional<Error> fault = attempt([&] { decode_image_file(read_file(photo.path)); });
      if (fault) group.failures.push_back(fault->within(photo.path));
      return fault.has_value();
    });
    if (photos.empty()) return group;
    if (!group.failures.empty()) {
      group.columns = answer(photos);
      return group;
    }
    for (const Photo& photo : photos) within(photo.path, [&] { answer({photo}); });
    throw Error(*error);
  }

 private:
  std::vector<Column> answer(const std::vector<Photo>& photos) const {
    Tensor files(DType::kString, {std::ssize(photos)});
    std::ranges::transform(photos, files.values<std::string>().begin(), read_file, &Photo::path);
    std::vector<Column> columns = columns_of(photos, call_({std::string(tasks::kImage), files}));
    for (size_t i = 0; drawings_ && i < photos.size(); ++i) {
      drawings_.save(photos[i], files.values<std::string>()[i], marks_on(photos[i], columns));
    }
    return columns;
  }

  const CallWithPhotos& call_;
  const Drawings& drawings_;
};

}  // namespace

void run_photos(const std::vector<Photo>& photos, const CallWithPhotos& call, int threads,
                const OutputOptions& options) {
  const Drawings drawings(photos, options.drawings);
  RowOutput output(options, RowOutput::Screen::kAligned);
  ProgressBar bar;
  size_t failures = 0;
  // Decoding a photo takes one thread, so each thread has photos of its own.
  std::deque<std::future<Group>> running;
  for (size_t started = 0, done = 0; done < photos.size(); done += kPhotosAtATime) {
    for (; started < photos.size() && std::ssize(running) < threads; started += kPhotosAtATime) {
      const std::span group = std::span(photos).subspan(started, std::min(kPhotosAtATime, photos.size() - started));
      running.push_back(std::async(std::launch::async, GroupRunner(call, drawings), group));
    }
    bar.show("Running", static_cast<double>(done) / photos.size(), fmt::format("{} of {}", done, photos.size()));
    const Group group = running.front().get();
    running.pop_front();
    if (output.prints() || !group.failures.empty()) bar.clear();
    for (const Error& failure : group.failures) {
      if (photos.size() == 1) throw Error(failure);
      print_to_stderr("error", failure.what());
      ++failures;
    }
    if (!group.columns.empty()) output.write(group.columns);
  }
  bar.clear();
  if (failures < photos.size()) output.finish();
  if (failures > 0)
    throw bad_input("{} of the {} photos could not be read, and have no answers", failures, photos.size());
}

}  // namespace cameo::cli
