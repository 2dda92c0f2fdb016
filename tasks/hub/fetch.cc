#include "tasks/hub/fetch.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>

#include "cameo/external_data.h"
#include "tasks/folders/layout.h"
#include "tasks/hub/hub_cache.h"
#include "tasks/support/errors.h"
#include "tasks/support/files.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

namespace fs = std::filesystem;

// These patterns match the name of a repository, and the files that tasks read.
const std::string kRepository = R"((?:\w[\w.-]*/)?\w[\w.-]*)";
const std::string kModuleFiles =
    R"(modules\.json|sentence_bert_config\.json|config_sentence_transformers\.json|\d+_\w+/(config\.json|model\.safetensors))";
const std::string kSettingsFiles =
    R"(((tokenizer_|preprocessor_|generation_|genai_)?config|tokenizer)\.json|chat_template\.jinja)";
const std::string kVocabularyFiles = R"(vocab\.txt|added_tokens\.json)";

bool is_offline() {
  const std::string value = absl::AsciiStrToUpper(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

std::string read_token() {
  std::string token = environment("HF_TOKEN");
  if (token.empty()) attempt([&] { token = read_file(hub_home() / "token"); });
  return std::string(trimmed(token));
}

// Holds one commit of a repository, whose files come from the hub, or from the cache alone if the hub is out of reach.
class Checkout {
 public:
  Checkout(std::string repository, std::string revision, const FetchObserver& observer)
      : repository_(std::move(repository)), revision_(std::move(revision)), observer_(observer), cache_(repository_) {
    std::string reason = "HF_HUB_OFFLINE is set";
    if (!is_offline()) {
      const std::optional<Error> error =
          attempt([&] { snapshot_ = hub_.emplace(read_token()).list(repository_, revision_); });
      if (!error) return;
      if (error->code() != ErrorCode::kUnavailable) throw Error(*error);
      hub_.reset();
      reason = error->what();
    }
    std::optional<Snapshot> cached = cache_.find(revision_);
    if (!cached) fail(ErrorCode::kUnavailable, "it is not in the cache, and {}", reason);
    snapshot_ = std::move(*cached);
    if (!is_offline() && observer.on_warning)
      observer.on_warning(fmt::format("using the cache's {}: {}", repository_, reason));
  }

  bool is_online() const { return hub_.has_value(); }
  const std::vector<std::string>& files() const { return snapshot_.files; }
  bool has(const std::string& file) const { return std::ranges::count(snapshot_.files, file) > 0; }
  fs::path folder() const { return cache_.folder_of(snapshot_.commit); }

  fs::path fetch(const std::string& file) {
    within(printable(file), [&] {
      if (!has(file) || !stays_inside(file))
        fail(ErrorCode::kNotFound, "the {} does not have it", hub_ ? "repository" : "cache");
      if (fs::exists(folder() / file)) return;
      const RemoteFile remote = hub_->describe(repository_, snapshot_.commit, file);
      const HubClient::OnProgress on_progress = [&](uint64_t bytes, uint64_t total) {
        if (observer_.on_progress) observer_.on_progress(file, bytes, total);
      };
      cache_.add(snapshot_.commit, file, remote.etag,
                 [&](const std::string& path) { hub_->download(remote.url, path, on_progress); });
    });
    return folder() / file;
  }

  void fetch_matching(const RE2& pattern) {
    for (const std::string& file : snapshot_.files) {
      if (RE2::FullMatch(file, pattern)) fetch(file);
    }
  }

  // This comes after the downloads, so that a later run with no network never finds half of a commit.
  void finish() const {
    if (hub_) cache_.remember(revision_, snapshot_.commit);
  }

 private:
  const std::string repository_;
  const std::string revision_;
  const FetchObserver& observer_;
  const HubCache cache_;
  std::optional<HubClient> hub_;
  Snapshot snapshot_;
};

std::string choose_graph(Checkout& checkout, const std::string& repository, const std::string& variant) {
  for (const std::string& path : graph_paths(variant)) {
    if (checkout.has(path)) return path;
  }
  for (const std::string& path : decoder_paths(variant)) {
    if (!checkout.has(path)) continue;
    checkout.fetch_matching(R"((preprocessor_)?config\.json)");
    if (has_task_for_decoder(checkout.folder())) return path;
  }
  std::vector<std::string> graphs = checkout.files();
  std::erase_if(graphs, [](const std::string& file) { return !file.ends_with(".onnx"); });
  // What the cache happens to hold must not choose between variants.
  if (checkout.is_online() && graphs.size() == 1 && variant.empty()) return graphs[0];
  const std::string wanted = graph_paths(variant)[0];
  if (!checkout.is_online())
    fail(ErrorCode::kUnavailable, "the cache has no {} for it, and the hub is out of reach", wanted);
  if (!graphs.empty()) {
    fail(ErrorCode::kNotFound, "it has no {}; add :FILE to the source to choose one of {}", wanted,
         printable(join(graphs)));
  }
  fail(ErrorCode::kNotFound,
       "the repository has no ONNX file. Export one, and give cameo that folder:\n"
       "  pip install 'optimum-onnx[onnxruntime]' sentence-transformers\n"
       "  optimum-cli export onnx --model {} {}",
       repository, fs::path(repository).filename().string());
}

std::string fetch_graph(Checkout& checkout, const std::string& graph) {
  std::string path = checkout.fetch(graph);
  for (const std::string& data : external_data_files(path)) {
    checkout.fetch((fs::path(graph).parent_path() / data).lexically_normal());
  }
  return path;
}

// Returns the repository that this one is only a conversion of, as the top of its model card says.
std::optional<std::string> original_of(Checkout& checkout) {
  if (!checkout.has("README.md")) return std::nullopt;
  const std::string card = read_file(checkout.fetch("README.md"));
  const std::string top = card.substr(0, card.starts_with("---") ? card.find("\n---") : 0);
  std::string original;
  const bool is_found =
      RE2::PartialMatch(top, R"((?m)^(library_name: *['"]?transformers\.js|base_model_relation: *['"]?quantized))") &&
      RE2::PartialMatch(top, R"((?m)^base_model:\s*(?:- *)?['"]?()" + kRepository + ")", &original);
  return is_found ? std::optional(original) : std::nullopt;
}

// Returns the folder with the original's files for sentence-transformers, or an empty string if it has none.
std::string fetch_modules_of_original(Checkout& conversion, const FetchObserver& observer) {
  const std::optional<std::string> name = original_of(conversion);
  if (!name) return "";
  std::string folder;
  const auto fetch = [&] {
    Checkout original(*name, "main", observer);
    if (!original.has("modules.json")) return;
    original.fetch_matching(kModuleFiles);
    original.finish();
    folder = original.folder();
  };
  if (const std::optional<Error> error = attempt(fetch)) {
    // A passing fault of the hub's must not change the embeddings for as long as this process serves them.
    if (conversion.is_online() && error->code() != ErrorCode::kNotFound) throw error->within(*name);
    if (observer.on_warning) observer.on_warning(fmt::format("cannot read its original, {}: {}", *name, error->what()));
  }
  return folder;
}

}  // namespace

ModelLocation fetch_model(const std::string& source, const FetchObserver& observer) {
  std::string repository, revision, variant;
  if (!RE2::FullMatch(source.substr(kHubScheme.size()), "(" + kRepository + R"()(?:@([\w./-]+))?(?::(.+))?)",
                      &repository, &revision, &variant) ||
      !(revision.empty() || stays_inside(revision))) {
    reject("expected hf://ORG/NAME[@REVISION][:VARIANT]");
  }
  Checkout checkout(repository, revision.empty() ? "main" : revision, observer);
  const std::string graph = choose_graph(checkout, repository, variant);
  ModelLocation location{.name = repository, .folder = checkout.folder()};

  checkout.fetch_matching(kSettingsFiles + "|" + kModuleFiles);
  if (!checkout.has("tokenizer.json")) checkout.fetch_matching(kVocabularyFiles);
  const bool has_tokenizer = checkout.has("tokenizer.json") || checkout.has("vocab.txt");
  if (has_tokenizer && !checkout.has("modules.json")) location.original = fetch_modules_of_original(checkout, observer);

  location.graph = fetch_graph(checkout, graph);
  for (const std::optional<std::string>& other : {encoder_beside(graph), with_past_beside(graph)}) {
    if (other && checkout.has(*other)) fetch_graph(checkout, *other);
  }
  checkout.finish();
  return location;
}

}  // namespace cameo::tasks
