// Finds q, k and v in whatever the path holds. All three headers are checked before any element is read.
#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "api/validate.h"
#include "base/refuse.h"
#include "harness/files/bytes.h"
#include "harness/files/npy.h"
#include "harness/files/safetensors.h"
#include "harness/files/stored_array.h"
#include "harness/files/tensor_files.h"
#include "harness/files/zip.h"

namespace flashladder::files {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> kNames = {"q", "k", "v"}, kLongNames = {"query", "key", "value"};
using Arrays = std::array<StoredArray, 3>;

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case(path.extension().string()) == extension;
}

bool is_named_like_a_pickle(const fs::path& path) {
  return has_extension(path, ".pt") || has_extension(path, ".pth") || has_extension(path, ".pkl");
}

StoredArray open_npy_file(const InputFile& file) {
  return open_npy(file.size(), [file](std::uint64_t count) { return file.start(count); });
}

std::vector<Entry> folder_entries(const fs::path& folder) {
  std::vector<Entry> entries;
  bool has_pickle = false;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    has_pickle = has_pickle || is_named_like_a_pickle(path);
    if (!has_extension(path, ".npy")) continue;
    entries.push_back({path.stem().string(), [path] { return open_npy_file(InputFile(path)); }});
  }
  if (entries.empty()) refuse("has no .npy files", has_pickle ? ", and its pickles are never loaded" : "");
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

std::vector<Entry> npz_entries(const InputFile& file) {
  std::vector<Entry> entries;
  for (const ZipMember& member : zip_members(file)) {
    if (member.name.ends_with("/data.pkl")) refuse_pickle();  // torch.save writes an archive too
    if (!has_extension(member.name, ".npy")) continue;
    const auto start = [file, member](std::uint64_t count) { return unzip(file, member, count); };
    entries.push_back({member.name.substr(0, member.name.rfind('.')), [=] { return open_npy(member.size, start); }});
  }
  return entries;
}

/// Goes by the first bytes, so a wrong extension does no harm.
std::vector<Entry> entries_of(const fs::path& path) {
  if (fs::is_directory(path)) return folder_entries(path);
  const InputFile file(path);
  const std::string start = file.start(64);

  // This comes first because a header's length can look like the start of any other format.
  if (start.size() > 8 && number_at(start, 4, 4) == 0 && start[8] == '{') return safetensors_entries(file);
  if (start.starts_with("PK")) return npz_entries(file);
  if (start.starts_with(kNpyMagic)) {
    open_npy_file(file);  // to name a pickled dictionary as such
    refuse("holds one array; give the folder that has q.npy, k.npy and v.npy");
  }
  if (start.starts_with("version https://git-lfs")) refuse("is a Git LFS pointer, not the file that it stands for");
  const bool pickled = start.size() > 8 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;  // the protocol
  if (pickled || is_named_like_a_pickle(path)) refuse_pickle();
  if (has_extension(path, ".safetensors")) return safetensors_entries(file);
  refuse("is not a .safetensors file, an .npz file or a folder of .npy files");
}

const Entry& find(const std::vector<Entry>& entries, std::string_view name, std::string_view long_name) {
  const Entry* found = nullptr;
  for (const Entry& entry : entries) {
    const std::string spelling = lower_case(entry.name);
    if (spelling != name && spelling != long_name) continue;
    if (found != nullptr) refuse("has both ", excerpt(found->name), " and ", excerpt(entry.name), "; keep one");
    found = &entry;
  }
  if (found != nullptr) return *found;

  constexpr std::size_t kShown = 6;
  std::string names = entries.empty() ? "none" : excerpt(entries[0].name);
  for (std::size_t i = 1; i < std::min(entries.size(), kShown); ++i) names += sentence(", ", excerpt(entries[i].name));
  refuse("has no tensor named ", name, " or ", long_name, "; it has ", names, entries.size() > kShown ? ", ..." : "");
}

/// Puts the tensor's name in front of whatever `work` refuses.
template <class Work>
auto naming(std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    refuse(name, ' ', error.what());
  }
}

/// The library's own objection to the shapes, if it has one.
std::optional<std::string> objection(const Arrays& arrays, Layout layout) {
  const Shape q = shape_of(arrays[0], layout), k = shape_of(arrays[1], layout), v = shape_of(arrays[2], layout);
  try {
    validated({.q = {.shape = q}, .k = {.shape = k}, .v = {.shape = v}, .o = {.shape = q}});
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

void check_shapes(const Arrays& arrays, Layout layout) {
  const auto& [q, k, v] = arrays;
  if (k.extents.size() != q.extents.size() || v.extents.size() != q.extents.size()) {
    refuse("q is [", joined(q.extents), "], k is [", joined(k.extents), "] and v is [", joined(v.extents),
           "], but their shapes must have the same number of axes");
  }
  const auto cause = objection(arrays, layout);
  if (!cause) return;
  const bool bhsd = layout == Layout::bhsd;
  if (objection(arrays, bhsd ? Layout::bshd : Layout::bhsd)) refuse(*cause);
  refuse(*cause, "; the shapes would fit --layout ", bhsd ? "bshd" : "bhsd");
}

std::vector<std::string> rounding_notes(const Arrays& arrays, DType dtype) {
  std::vector<std::string> notes;
  for (const Element element : {Element::float16, Element::bfloat16, Element::float32, Element::float64}) {
    std::string names;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].element == element) names += sentence(names.empty() ? "" : ", ", kNames[i]);
    }
    if (names.empty() || element == element_of(dtype)) continue;
    notes.push_back(sentence("rounded ", names, " from ", element_name(element), " to ", name_of(dtype)));
  }
  return notes;
}

DType type_to_read(const Arrays& arrays, std::optional<DType> requested) {
  const auto stored_as = [&](Element element) { return std::ranges::count(arrays, element, &StoredArray::element); };
  if (requested == DType::fp8) return stored_as(Element::float16) == 3 ? DType::fp16 : DType::bf16;
  return requested.value_or(stored_as(Element::bfloat16) != 0 ? DType::bf16 : DType::fp16);
}

Inputs read(const fs::path& path, Layout layout, std::optional<DType> requested) {
  const std::vector<Entry> entries = entries_of(path);
  Arrays arrays;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = naming(kNames[i], find(entries, kNames[i], kLongNames[i]).open);
    naming(kNames[i], [&] { return shape_of(arrays[i], layout); });
  }
  check_shapes(arrays, layout);

  const DType dtype = type_to_read(arrays, requested);
  const auto tensor = [&](int i) { return naming(kNames[i], [&] { return load(arrays[i], layout, dtype); }); };
  const Arrangement arrangement{layout, static_cast<int>(arrays[0].extents.size())};
  return {tensor(0), tensor(1), tensor(2), arrangement, rounding_notes(arrays, dtype)};
}

}  // namespace

Inputs read_inputs(const fs::path& path, Layout layout, std::optional<DType> dtype) {
  try {
    return read(path, layout, dtype);
  } catch (const Error& error) {
    refuse_file(path, error.what());
  } catch (const fs::filesystem_error& error) {
    refuse_file(path, sentence("cannot be read: ", error.code().message()));
  } catch (const std::bad_alloc&) {
    refuse_file(path, "does not fit in memory");
  }
}

}  // namespace flashladder::files
