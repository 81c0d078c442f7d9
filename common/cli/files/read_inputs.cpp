// From a file's tensors to a problem's inputs. Every header is checked before any element is read.
#include <algorithm>
#include <array>
#include <utility>

#include "api/validate.h"
#include "base/refuse.h"
#include "cli/files/contents.h"
#include "cli/files/names.h"
#include "cli/files/rounding_loss.h"
#include "cli/files/stored_array.h"
#include "cli/files/tensor_files.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSeqLens = 2;  // its place in kRangeNames

using Arrays = std::array<StoredArray, 3>;  // q, k and v

struct OpenedArrays {
  Arrays qkv;
  std::array<std::optional<StoredArray>, 3> range;
  Layout layout;
  std::vector<std::string> notes;
};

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
    const Shape o{q.batch, q.heads, q.seq, v.dim};
    refuse_general_widths(validated({.q = {.shape = q}, .k = {.shape = k}, .v = {.shape = v}, .o = {.shape = o}}));
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

void check_shapes(const Arrays& arrays, Layout layout, bool layout_is_given) {
  const auto& [q, k, v] = arrays;
  if (k.extents.size() != q.extents.size() || v.extents.size() != q.extents.size()) {
    refuse("q is [", joined(q.extents), "], k is [", joined(k.extents), "] and v is [", joined(v.extents),
           "], but their shapes must have the same number of axes");
  }
  const bool bhsd = layout == Layout::bhsd;
  const bool other_fits = !objection(arrays, bhsd ? Layout::bshd : Layout::bhsd);
  const char* other_flag = bhsd ? "--layout bshd" : "--layout bhsd";
  if (const auto cause = objection(arrays, layout)) {
    if (other_fits) refuse(*cause, "; the shapes would fit ", other_flag);
    if (q.extents.back() <= kMaxDim) refuse(*cause);
    refuse(*cause, "; if the last axis holds all the heads, reshape to [batch, seq, heads, dim] and use --layout bshd");
  }

  const Shape read = shape_of(k, layout);
  if (!layout_is_given && other_fits && read.heads > std::max<std::int64_t>(read.seq, 1)) {
    refuse("k is [", joined(k.extents), "]; use --layout bshd if it has ", read.heads,
           " tokens, or --layout bhsd if it has ", read.heads, " heads");
  }
}

OpenedArrays open_arrays(const fs::path& path, const ReadOptions& options) {
  const Chosen chosen = choose_tensors(contents_at(path), options.names);
  OpenedArrays opened{.layout = options.layout.value_or(Layout::bhsd), .notes = chosen.notes};
  for (std::size_t i = 0; i < opened.qkv.size(); ++i) {
    naming(kQkvNames[i], [&] {
      const StoredArray& array = opened.qkv[i] = chosen.qkv[i].open();
      if (is_integer(array.element)) refuse_element(element_name(array.element));
      shape_of(array, opened.layout);
    });
  }
  check_shapes(opened.qkv, opened.layout, options.layout.has_value());
  const Shape q = shape_of(opened.qkv[0], opened.layout);
  for (std::size_t i = 0; i < opened.range.size(); ++i) {
    const std::optional<Entry>& entry = chosen.range[i];
    const auto check = i == kSeqLens ? check_seq_lens : check_key_indices;
    if (entry) naming(kRangeNames[i], [&] { check(opened.range[i].emplace(entry->open()), q); });
  }
  return opened;
}

DType type_to_read(const Arrays& arrays, std::optional<DType> requested) {
  const auto stored_as = [&](Element element) { return std::ranges::count(arrays, element, &StoredArray::element); };
  if (requested == DType::fp8) return stored_as(Element::float16) == 3 ? DType::fp16 : DType::bf16;
  return requested.value_or(stored_as(Element::bfloat16) != 0 ? DType::bf16 : DType::fp16);
}

/// The unused part of a cache: in each batch entry, the keys below the lowest start and from the highest end or the
/// filled length on.
IsUnused unused_keys(const Inputs& inputs, const Shape& q) {
  std::vector<std::pair<std::int64_t, std::int64_t>> used;
  for (std::int64_t batch = 0; batch < q.batch; ++batch) {
    const auto of_batch = [&](const auto& keys) { return std::span(keys).subspan(batch * q.seq, q.seq); };
    used.emplace_back(inputs.key_start.empty() ? 0 : std::ranges::min(of_batch(inputs.key_start)),
                      inputs.key_end.empty() ? kMaxLength : std::ranges::max(of_batch(inputs.key_end)));
    if (!inputs.seq_lens.empty())
      used.back().second = std::min<std::int64_t>(used.back().second, inputs.seq_lens[batch]);
  }
  return [used](std::int64_t batch, std::int64_t key) { return key < used[batch].first || key >= used[batch].second; };
}

void note_rounding(const Arrays& arrays, const std::array<double, 3>& losses, DType dtype,
                   std::vector<std::string>& notes) {
  for (const Element element : {Element::float16, Element::bfloat16, Element::float32, Element::float64}) {
    std::string names;
    double loss = 0;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].element != element) continue;
      names += sentence(names.empty() ? "" : ", ", kQkvNames[i]);
      loss = std::max(loss, losses[i]);
    }
    if (names.empty() || element == element_of(dtype)) continue;
    notes.push_back(sentence("rounded ", names, " from ", element_name(element), " to ", name_of(dtype), ", which ",
                             loss_text(loss)));
  }
}

Inputs read_elements(const OpenedArrays& opened, const ReadOptions& options) {
  const Layout layout = opened.layout;
  const Shape q = shape_of(opened.qkv[0], layout), k = shape_of(opened.qkv[1], layout);
  Inputs inputs{.arrangement = {layout, static_cast<int>(opened.qkv[0].extents.size())}, .notes = opened.notes};

  const std::array ranges{&inputs.key_start, &inputs.key_end};
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const std::optional<StoredArray>& array = opened.range[i];
    if (array) *ranges[i] = naming(kRangeNames[i], [&] { return load_key_indices(*array, q, k.seq, i == 1); });
  }
  if (const std::optional<StoredArray>& array = opened.range[kSeqLens]) {
    inputs.seq_lens = naming(kRangeNames[kSeqLens], [&] { return load_seq_lens(*array, k.seq); });
  }

  const bool has_ranges = !inputs.key_start.empty() || !inputs.key_end.empty() || !inputs.seq_lens.empty();
  const IsUnused is_unused = has_ranges ? unused_keys(inputs, q) : IsUnused{};
  const DType dtype = type_to_read(opened.qkv, options.dtype);
  const std::array tensors{&inputs.q, &inputs.k, &inputs.v};
  std::array<double, 3> losses{};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    Loaded loaded = naming(kQkvNames[i], [&] {
      return load(opened.qkv[i], layout, dtype, i == 0 ? IsUnused{} : is_unused, options.dtype == DType::fp8);
    });
    *tensors[i] = std::move(loaded.tensor);
    losses[i] = loaded.loss;
  }
  note_rounding(opened.qkv, losses, dtype, inputs.notes);
  return inputs;
}

}  // namespace

InputHeaders open_inputs(const fs::path& path, const ReadOptions& options) {
  const OpenedArrays opened = naming_file(path, [&] { return open_arrays(path, options); });
  return {.q = shape_of(opened.qkv[0], opened.layout),
          .k = shape_of(opened.qkv[1], opened.layout),
          .dtype = options.dtype.value_or(type_to_read(opened.qkv, {})),
          .read = [=] { return naming_file(path, [&] { return read_elements(opened, options); }); }};
}

}  // namespace flashladder::files
