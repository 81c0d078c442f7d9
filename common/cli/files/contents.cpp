#include "cli/files/contents.h"

#include <algorithm>

#include "base/refuse.h"
#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "cli/files/zip.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case(path.extension().string()) == extension;
}

bool is_named_like_a_pickle(const fs::path& path) {
  return has_extension(path, ".pt") || has_extension(path, ".pth") || has_extension(path, ".pkl");
}

/// macOS puts a hidden ._q.npy beside q.npy.
bool is_visible_npy(const fs::path& path) {
  return has_extension(path, ".npy") && !path.filename().string().starts_with('.');
}

StoredArray open_npy_file(const InputFile& file) {
  return open_npy(file.size(), [file](std::uint64_t count) { return file.start(count); });
}

std::vector<Entry> folder_entries(const fs::path& folder) {
  std::vector<Entry> entries;
  bool has_pickle = false;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    has_pickle = has_pickle || is_named_like_a_pickle(path);
    if (!is_visible_npy(path)) continue;
    entries.push_back({path.stem().string(), [path] { return open_npy_file(InputFile(path)); }});
  }
  if (entries.empty()) refuse("has no .npy files", has_pickle ? ", and its pickles are never loaded" : "");
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

std::vector<Entry> npz_entries(const fs::path& path) {
  std::vector<Entry> entries;
  for (const ZipMember& member : zip_members(path)) {
    if (member.name.ends_with("/data.pkl")) refuse_pickle();  // torch.save writes an archive too
    if (!is_visible_npy(member.name)) continue;
    entries.push_back(
        {member.name.substr(0, member.name.rfind('.')), [=] { return open_npy(member.size, member.start); }});
  }
  return entries;
}

}  // namespace

Contents contents_at(const fs::path& path) {
  if (fs::is_directory(path)) return {folder_entries(path)};
  const InputFile file(path);
  const std::string start = file.start(64);

  // This comes first because a header's length can look like the start of any other format.
  if (start.size() > 8 && number_at(start, 4, 4) == 0 && start[8] == '{') return safetensors_contents(file);
  if (start.starts_with("PK")) return {npz_entries(path)};
  if (start.starts_with(kNpyMagic)) {
    open_npy_file(file);  // to name a pickled dictionary as such
    refuse("holds one array; give the folder that has q.npy, k.npy and v.npy");
  }
  if (start.starts_with("version https://git-lfs")) refuse("is a Git LFS pointer; get the real file with git lfs pull");
  const bool pickled = start.size() > 8 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;  // the protocol
  if (pickled || is_named_like_a_pickle(path)) refuse_pickle();
  if (has_extension(path, ".safetensors")) return safetensors_contents(file);
  refuse("is not a .safetensors file, an .npz file or a folder of .npy files");
}

}  // namespace flashladder::files
