#include "cli/files/npy.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/refuse.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

constexpr std::uint64_t kLongestNpyHeader = 1 << 16;  // NumPy itself stops at 10,000 bytes

/// Reads the few Python literals that a header holds.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail();
  }

  std::string_view string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::size_t length = rest_.find(quote);
    if (length == std::string_view::npos) fail();
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Extents tuple() {
    Extents extents;
    expect("(");
    while (!accept(")")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc{} || extent < 0) fail();
      rest_.remove_prefix(end - rest_.data());
      extents.push_back(extent);
      accept(",");
    }
    return extents;
  }

  [[noreturn]] void fail() const { refuse("has a damaged .npy header, at ", excerpt(rest_)); }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size())); }

  std::string_view rest_;
};

Element element_named(std::string_view descr) {
  const std::string_view type = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (type == "f2") return Element::float16;
  if (type == "V2") return Element::bfloat16;  // NumPy has no such type, so ml_dtypes' is saved as two raw bytes
  if (type == "f4") return Element::float32;
  if (type == "f8") return Element::float64;
  if (type == "i4") return Element::int32;
  if (type == "i8") return Element::int64;
  if (type.starts_with('O')) refuse_pickle();
  refuse_element(excerpt(descr));
}

StoredArray parse_header(std::string_view text) {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Extents> extents;

  Literals header(text);
  header.expect("{");
  while (!header.accept("}")) {
    const std::string_view key = header.string();
    header.expect(":");
    if (key == "descr") {
      if (header.accept("[")) refuse_element("'structured'");
      descr = header.string();
    } else if (key == "fortran_order") {
      fortran_order = header.boolean();
    } else if (key == "shape") {
      extents = header.tuple();
    } else {
      refuse("has a damaged .npy header, with the key ", excerpt(key));
    }
    header.accept(",");
  }
  if (!descr || !fortran_order || !extents) refuse("has a damaged .npy header, without descr, fortran_order or shape");
  return {element_named(*descr), *extents, descr->starts_with('>'), *fortran_order};
}

}  // namespace

StoredArray open_npy(std::uint64_t size, const std::function<std::string(std::uint64_t)>& start) {
  const std::string prefix = start(std::min(size, kLongestNpyHeader));
  if (!prefix.starts_with(kNpyMagic)) {
    if (prefix.starts_with('\x80') || prefix.find("/data.pkl") != std::string::npos) refuse_pickle();
    refuse("is not a .npy file");
  }

  const std::uint64_t version = number_at(prefix, 6, 1);
  if (version < 1 || version > 3) refuse("has .npy version ", version, ", but the known ones are 1, 2 and 3");
  const int length_width = version == 1 ? 2 : 4;
  const std::uint64_t length = number_at(prefix, 8, length_width);
  const std::uint64_t data_offset = 8 + length_width + length;
  if (data_offset > prefix.size()) refuse("is truncated or damaged: its header claims to be ", length, " bytes long");

  StoredArray array = parse_header(std::string_view(prefix).substr(data_offset - length, length));
  check_size(array, size - data_offset);
  array.bytes = [start, size, data_offset] {
    std::string bytes = start(size);
    bytes.erase(0, data_offset);
    return bytes;
  };
  return array;
}

std::string npy_bytes(const StoredArray& array) {
  std::string header = sentence("{'descr': '", array.element == Element::float16 ? "<f2" : "<f4",
                                "', 'fortran_order': False, 'shape': (", joined(array.extents), ",), }");
  header.append(63 - (10 + header.size()) % 64, ' ').append("\n");  // the elements start on a multiple of 64 bytes
  return sentence(kNpyMagic, '\1', '\0', number_bytes(header.size(), 2), header) + array.bytes();
}

}  // namespace flashladder::files
