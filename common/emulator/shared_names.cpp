#include "emulator/shared_names.h"

#include <algorithm>
#include <tuple>

#include "base/refuse.h"
#include "emulator/shared_memory.h"

namespace flashladder::emulation {
namespace {

/// The open extent of a pointer comes first, as 0.
std::vector<int> extents_of(const cuda::SharedType& type) {
  std::vector<int> extents(std::begin(type.extents), std::ranges::find(type.extents, 0));
  if (type.open) extents.insert(extents.begin(), 0);
  return extents;
}

/// Negative before the start.
int distance(const SharedName& from, uint32_t address) { return static_cast<int>(address - from.address); }

bool covers(const SharedName& name, uint32_t address) { return address - name.address < name.bytes; }

int floor_divide(int x, int y) { return (x - (x % y + y) % y) / y; }

}  // namespace

std::string SharedName::element_text(uint32_t element_address) const {
  const std::vector<int> extents = extents_of(*type);
  const int offset = distance(*this, element_address);
  if (extents.empty()) return offset == 0 ? name : sentence("byte ", offset, " of ", name);

  std::string indices;
  int rest = floor_divide(offset, type->element_bytes);
  for (std::size_t axis = extents.size() - 1; axis > 0; --axis) {
    const int above = floor_divide(rest, extents[axis]);
    indices.insert(0, sentence('[', rest - above * extents[axis], ']'));
    rest = above;
  }
  return sentence(name, '[', rest, ']', indices);
}

std::string SharedName::size_text() const {
  std::string text;
  for (const int extent : extents_of(*type)) text += sentence(text.empty() ? "" : " × ", extent);
  return text.empty() || type->open ? sentence(bytes, " bytes") : text + " elements";
}

void SharedNames::reset(std::size_t dynamic_bytes) {
  names_.clear();
  dynamic_bytes_ = dynamic_bytes;
}

void SharedNames::add(const SharedName& name) {
  const auto known = std::ranges::find(names_, name.name, &SharedName::name);
  if (known != names_.end() && known->type == name.type) {
    known->varies |= known->address != name.address;
  } else if (!name.type->open || name.address - kSharedBase <= dynamic_bytes_) {
    names_.push_back(name);
  }
}

std::vector<SharedName> SharedNames::parts() const {
  std::vector<SharedName> all = names_;
  std::erase_if(all, [](const SharedName& name) { return name.varies; });

  // Of the names for one address, the best comes first: the smallest that has a size, or else the oldest pointer.
  const auto rank = [](const SharedName& name) {
    return std::tuple(name.address, name.type->is_extern, name.type->open, name.bytes);
  };
  std::ranges::stable_sort(all, {}, rank);

  std::vector<SharedName> parts;
  for (const SharedName& name : all) {
    const bool named_already = !parts.empty() && (parts.back().address == name.address ||
                                                  (name.type->open && covers(parts.back(), name.address)));
    if (!named_already) parts.push_back(name);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    SharedName& part = parts[i];
    if (part.type->open) part.bytes = kSharedBase + dynamic_bytes_ - part.address;
    if (i + 1 < parts.size()) part.bytes = std::min<std::size_t>(part.bytes, parts[i + 1].address - part.address);
  }
  return parts;
}

std::string SharedNames::text(uint32_t address) const {
  for (const SharedName& part : parts()) {
    if (covers(part, address)) return part.element_text(address);
  }
  return sentence("shared byte ", static_cast<int>(address - kSharedBase));
}

std::string SharedNames::stray_text(uint32_t address) const {
  const std::vector<SharedName> all = parts();
  if (all.empty()) return "";
  const SharedName& nearest = *std::ranges::min_element(all, {}, [&](const SharedName& part) {
    const int64_t offset = distance(part, address);
    return std::max(-offset, offset - static_cast<int64_t>(part.bytes));
  });
  if (!nearest.type->open) {
    return sentence(nearest.element_text(address), ", and ", nearest.name, " has ", nearest.size_text());
  }
  return sentence(nearest.element_text(address), ", and the launch gives ", dynamic_bytes_, " bytes of shared memory");
}

}  // namespace flashladder::emulation
