#include "cli/files/safetensors.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include <nlohmann/json.hpp>

#include "base/refuse.h"

namespace flashladder::files {
namespace {

using Json = nlohmann::json;

constexpr int kLengthBytes = 8;
constexpr std::uint64_t kLongestHeader = 100'000'000;  // the format's own limit
constexpr std::array<std::string_view, 6> kTypes = {"F16", "BF16", "F32", "F64", "I32", "I64"};  // as in Element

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

/// Where a tensor's bytes are in the file.
struct ByteRange {
  std::uint64_t offset = 0, bytes = 0;
  bool operator<(const ByteRange& other) const { return std::tie(offset, bytes) < std::tie(other.offset, other.bytes); }
};

ByteRange range_of(const InputFile& file, std::uint64_t data_offset, const std::string& name, const Json& tensor) {
  const std::vector<std::int64_t> ends = counts(name, tensor, "data_offsets");
  if (ends.size() != 2 || ends[0] > ends[1]) refuse_field(name, "data_offsets");
  const ByteRange range{data_offset + ends[0], static_cast<std::uint64_t>(ends[1] - ends[0])};
  file.check_range(range.offset, range.bytes, excerpt(name));
  return range;
}

/// The format has no checksum. Its only defence is that the tensors must fill the rest of the file exactly.
void check_coverage(std::vector<ByteRange> ranges, std::uint64_t data_offset, std::uint64_t file_size) {
  std::sort(ranges.begin(), ranges.end());
  ranges.push_back({file_size, 0});
  std::uint64_t covered = data_offset;
  for (const auto& [offset, bytes] : ranges) {
    if (offset < covered) refuse("is damaged: two tensors overlap at byte ", offset);
    if (offset > covered)
      refuse("is damaged: the ", offset - covered, " bytes from byte ", covered, " are in no tensor");
    covered += bytes;
  }
}

Entry entry_of(const InputFile& file, ByteRange range, const std::string& name, const Json& tensor) {
  const auto dtype = tensor.find("dtype");
  if (dtype == tensor.end() || !dtype->is_string()) refuse_field(name, "dtype");
  return {name, [file, range, type = dtype->get<std::string>(), extents = counts(name, tensor, "shape")] {
            const auto* known = std::ranges::find(kTypes, type);
            if (known == kTypes.end()) refuse_element(excerpt(type));
            StoredArray array{static_cast<Element>(known - kTypes.begin()), extents};
            check_size(array, range.bytes);
            array.bytes = [file, range] { return file.read(range.offset, range.bytes, "a tensor"); };
            return array;
          }};
}

}  // namespace

Contents safetensors_contents(const InputFile& file) {
  const std::uint64_t length = number_at(file.start(kLengthBytes), 0, kLengthBytes);
  file.check_range(kLengthBytes, length, "the header");
  if (length > kLongestHeader) refuse("has a damaged header: it claims to be ", length, " bytes long");

  // Each tensor is taken as the parser finishes it and then dropped, because a JSON tree is many times its text.
  Contents contents;
  std::vector<ByteRange> ranges;
  std::string name;
  const auto keep = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > 8) refuse("has a damaged header: its JSON is nested too deeply");
    if (depth == 1 && event == Json::parse_event_t::key) name = value.get<std::string>();
    if (depth != 1 || event != Json::parse_event_t::object_end) return true;
    if (name == "__metadata__") {
      for (const auto& item : value.items()) contents.metadata_keys.push_back(item.key());
    } else {
      ranges.push_back(range_of(file, kLengthBytes + length, name, value));
      contents.tensors.push_back(entry_of(file, ranges.back(), name, value));
    }
    return false;
  };
  const Json rest = Json::parse(file.read(kLengthBytes, length, "the header"), keep, /*allow_exceptions=*/false);
  if (!rest.is_object()) refuse("has a damaged header: it is not a JSON object");
  check_coverage(std::move(ranges), kLengthBytes + length, file.size());
  return contents;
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
