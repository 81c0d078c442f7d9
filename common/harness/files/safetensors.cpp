#include "harness/files/safetensors.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/refuse.h"

namespace flashladder::files {
namespace {

using Json = nlohmann::json;

constexpr int kLengthBytes = 8;
constexpr std::uint64_t kLongestHeader = 100'000'000;                              // the format's own limit
constexpr std::array<std::string_view, 4> kTypes = {"F16", "BF16", "F32", "F64"};  // in the order of Element

[[noreturn]] void refuse_field(const std::string& tensor, std::string_view field) {
  refuse("has a damaged header: ", excerpt(tensor), " has no valid ", field);
}

std::vector<std::int64_t> counts(const std::string& name, const Json& tensor, const char* field) {
  const auto list = tensor.find(field);
  if (list == tensor.end() || !list->is_array()) refuse_field(name, field);
  std::vector<std::int64_t> values;
  for (const Json& value : *list) {
    if (!value.is_number_unsigned() || value.get<std::uint64_t>() > INT64_MAX) refuse_field(name, field);
    values.push_back(value.get<std::int64_t>());
  }
  return values;
}

/// Checks the range even of a tensor that is never opened, so that a file that was cut anywhere is noticed.
Entry entry_of(const InputFile& file, std::uint64_t data_offset, const std::string& name, const Json& tensor) {
  const auto dtype = tensor.find("dtype");
  if (dtype == tensor.end() || !dtype->is_string()) refuse_field(name, "dtype");
  const std::vector<std::int64_t> range = counts(name, tensor, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) refuse_field(name, "data_offsets");
  const std::uint64_t offset = data_offset + range[0], bytes = range[1] - range[0];
  file.check_range(offset, bytes, excerpt(name));

  return {name, [file, offset, bytes, type = dtype->get<std::string>(), extents = counts(name, tensor, "shape")] {
            const auto* known = std::ranges::find(kTypes, type);
            if (known == kTypes.end()) refuse_element(excerpt(type));
            StoredArray array{static_cast<Element>(known - kTypes.begin()), extents};
            check_size(array, bytes);
            array.bytes = [file, offset, bytes] { return file.read(offset, bytes, "a tensor"); };
            return array;
          }};
}

}  // namespace

std::vector<Entry> safetensors_entries(const InputFile& file) {
  const std::uint64_t length = number_at(file.start(kLengthBytes), 0, kLengthBytes);
  file.check_range(kLengthBytes, length, "the header");
  if (length > kLongestHeader) refuse("has a damaged header: it claims to be ", length, " bytes long");

  // Each tensor is taken as the parser finishes it and then dropped, because a JSON tree is many times its text.
  std::vector<Entry> entries;
  std::string name;
  const auto keep = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > 8) refuse("has a damaged header: its JSON is nested too deeply");
    if (depth == 1 && event == Json::parse_event_t::key) name = value.get<std::string>();
    if (depth != 1 || event != Json::parse_event_t::object_end) return true;
    if (name != "__metadata__") entries.push_back(entry_of(file, kLengthBytes + length, name, value));
    return false;
  };
  const Json rest = Json::parse(file.read(kLengthBytes, length, "the header"), keep, /*allow_exceptions=*/false);
  if (!rest.is_object()) refuse("has a damaged header: it is not a JSON object");
  return entries;
}

std::string safetensors_bytes(const std::vector<std::pair<std::string, StoredArray>>& arrays) {
  Json tensors;
  std::string data;
  for (const auto& [name, array] : arrays) {
    const std::size_t begin = data.size();
    data += array.bytes();
    tensors[name] = {{"dtype", std::string(kTypes.at(static_cast<std::size_t>(array.element)))},
                     {"shape", array.extents},
                     {"data_offsets", {begin, data.size()}}};
  }
  std::string header = tensors.dump();
  header.append(7 - (header.size() + 7) % 8, ' ');  // the elements start on a multiple of 8 bytes
  return number_bytes(header.size(), kLengthBytes) + header + data;
}

}  // namespace flashladder::files
