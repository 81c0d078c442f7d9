#include "cli/spelling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <map>
#include <sstream>

#include "base/dtypes.h"
#include "base/refuse.h"
#include "harness/bytes.h"

namespace flashladder::cli {
namespace {

using files::excerpt;
using files::lower_case;

bool only_digits(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
}

std::string without_prefix(const std::string& text, const std::string& prefix) {
  return text.starts_with(prefix) ? text.substr(prefix.size()) : text;
}

/// Removes a separator only from between groups of three digits, so that a list such as 64,1024 stays unreadable.
std::string without_thousands_separators(std::string digits) {
  if (digits.find_first_of(",_") > 3) return digits;
  for (auto at = std::ssize(digits) - 4; at > 0 && (digits[at] == ',' || digits[at] == '_'); at -= 4) {
    digits.erase(at, 1);
  }
  return digits;
}

}  // namespace

std::int64_t count_from(const std::string& text, std::int64_t least) {
  std::string digits = lower_case(text);
  const int unit = digits.ends_with('k') ? 1 << 10 : digits.ends_with('m') ? 1 << 20 : 1;
  if (unit != 1) digits.pop_back();
  const bool two_sizes = digits.ends_with(",128") || digits.ends_with(",256") || digits.ends_with(",512");
  if (two_sizes) refuse(excerpt(text), " looks like a list; write a number without its comma, and a list with spaces");
  digits = without_thousands_separators(digits);
  if (!only_digits(digits)) refuse(excerpt(text), " is not a count; write it as 8192, 8,192 or 8k");
  const double count = std::strtod(digits.c_str(), nullptr) * unit;  // cannot wrap
  if (count < static_cast<double>(least) || count > static_cast<double>(kMaxLength)) {
    refuse(excerpt(text), " is not from ", least, " to ", kMaxLength);
  }
  return static_cast<std::int64_t>(count);
}

float number_from(const std::string& text) {
  char* end = nullptr;
  const double exact = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') refuse(excerpt(text), " is not a number; write it as 0.125 or 1e-3");
  const auto number = static_cast<float>(exact);
  if (!std::isfinite(number)) refuse(excerpt(text), " is not finite in fp32");
  if (number == 0 && exact != 0) refuse(excerpt(text), " would be rounded to 0 in fp32");
  return number;
}

DType dtype_from(const std::string& text) {
  const std::map<std::string, DType> names{
      {"fp16", DType::fp16},  {"f16", DType::fp16},         {"float16", DType::fp16}, {"half", DType::fp16},
      {"bf16", DType::bf16},  {"bfloat16", DType::bf16},    {"fp8", DType::fp8},      {"e4m3", DType::fp8},
      {"float8", DType::fp8}, {"float8_e4m3fn", DType::fp8}};
  const auto found = names.find(without_prefix(lower_case(text), "torch."));
  if (found == names.end()) refuse(excerpt(text), " is not fp16, bf16 or fp8");
  return found->second;
}

Window window_from(const std::string& text) {
  // One number alone means w keys in some libraries, and w + 1 or 2w + 1 in others.
  if (std::ranges::count(text, ',') != 1) {
    refuse(excerpt(text), " is not LEFT,RIGHT; for a causal window of 1024 keys, write 1023,0");
  }
  const std::string left = text.substr(0, text.find(',')), right = without_prefix(text.substr(left.size() + 1), " ");
  const auto side = [](const std::string& keys) { return keys == "-1" ? -1 : count_from(keys, 0); };
  const Window window{side(left), side(right)};

  // The comma may be a thousands separator, as in 4,000, or in a power of two or one less, such as 8,192 and 8,191.
  const auto joined = static_cast<std::uint64_t>(1000 * window.left + window.right);
  if (right.size() == 3 && window.left > 0 && (right.starts_with('0') || std::has_single_bit(joined + joined % 2))) {
    refuse(excerpt(text), " looks like one number; write LEFT,RIGHT, such as 1023,0");
  }
  return window;
}

std::string arch_from(const std::string& text) {
  std::string digits = without_prefix(without_prefix(lower_case(text), "sm"), "_");
  if (digits == "90a") digits.pop_back();
  if (digits.size() > 2 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  if (!only_digits(digits)) refuse(excerpt(text), " is not an architecture such as sm_86");
  return "sm_" + digits;
}

std::vector<std::string> names_from(const std::string& text) {
  std::string spaced = lower_case(text);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words(spaced);
  std::vector<std::string> names;
  for (std::string name; words >> name;) names.push_back(name);
  if (names.empty()) refuse(excerpt(text), " is not a name");
  return names;
}

}  // namespace flashladder::cli
