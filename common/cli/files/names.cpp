#include "cli/files/names.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "base/refuse.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

using Matches = std::vector<const Entry*>;
using TensorSet = std::array<Matches, 3>;  // the candidates for q, for k and for v

constexpr const char* kUseTheFlag = "; name yours with --tensors Q,K,V";

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t kShown = 6;
  std::string text = names.empty() ? "none" : excerpt(names[0]);
  for (std::size_t i = 1; i < std::min(names.size(), kShown); ++i) text += ", " + excerpt(names[i]);
  return names.size() > kShown ? sentence(text, " and ", names.size() - kShown, " more") : text;
}

std::string all_names(const Contents& contents) {
  std::vector<std::string> names;
  names.reserve(contents.tensors.size());
  for (const Entry& entry : contents.tensors) names.push_back(entry.name);
  return listed(names);
}

const Entry& only(const Matches& matches) {
  if (matches.size() > 1)
    refuse("has both ", excerpt(matches[0]->name), " and ", excerpt(matches[1]->name), "; keep one");
  return *matches.at(0);
}

/// Groups the tensors by pattern: "layer0.q_proj" is the q of "layer0.*_proj", and "Query" is the q of "*".
std::map<std::string, TensorSet> sets_by_pattern(const Contents& contents) {
  const std::map<std::string, int> roles{{"q", 0}, {"query", 0}, {"queries", 0}, {"xq", 0},
                                         {"k", 1}, {"key", 1},   {"keys", 1},    {"xk", 1},
                                         {"v", 2}, {"value", 2}, {"values", 2},  {"xv", 2}};
  std::map<std::string, TensorSet> sets;
  for (const Entry& entry : contents.tensors) {
    const std::string name = lower_case(entry.name);
    if (name.ends_with("weight") || name.ends_with("bias")) continue;  // a model's parameters
    for (std::size_t start = 0, end = 0; start < name.size(); start = end + 1) {
      end = std::min(name.find_first_not_of("abcdefghijklmnopqrstuvwxyz", start), name.size());
      const auto role = roles.find(name.substr(start, end - start));
      if (role == roles.end()) continue;
      sets[name.substr(0, start) + '*' + name.substr(end)][role->second].push_back(&entry);
      break;
    }
  }
  return sets;
}

TensorSet find_set(const Contents& contents) {
  std::map<std::string, TensorSet> sets = sets_by_pattern(contents);
  TensorSet plain = sets["*"];
  const auto missing = [](const TensorSet& set) { return std::ranges::find(set, Matches{}) - set.begin(); };
  if (missing(plain) == 3) return plain;

  std::erase_if(sets, [&](const auto& set) { return missing(set.second) < 3; });
  if (sets.empty()) {
    refuse("has no tensor named ", kQkvNames.at(missing(plain)), "; it has ", all_names(contents), kUseTheFlag);
  }
  const TensorSet& first = sets.begin()->second;
  if (sets.size() > 1) {
    refuse("has ", sets.size(), " sets of q, k and v, such as ",
           listed({first[0][0]->name, first[1][0]->name, first[2][0]->name}), kUseTheFlag);
  }
  return first;
}

TensorSet named_set(const Contents& contents, std::span<const std::string> names) {
  TensorSet set;
  if (names.size() != set.size()) refuse("needs three names, for q, k and v, but was given ", names.size());
  for (std::size_t i = 0; i < set.size(); ++i) {
    for (const Entry& entry : contents.tensors) {
      if (entry.name == names[i]) set[i].push_back(&entry);
    }
    if (set[i].empty()) refuse("has no tensor named ", excerpt(names[i]), "; it has ", all_names(contents));
  }
  return set;
}

/// Whether the name is that of an argument which would change the result in another library.
bool looks_like_a_setting(const std::string& name) {
  const std::string lower = lower_case(name);
  constexpr std::array kWords = {"mask", "causal", "scal",     "window",  "bias",      "alibi",   "dropout",  "softcap",
                                 "sink", "seqlen", "seq_lens", "lengths", "key_start", "key_end", "key_range"};
  return std::ranges::any_of(kWords, [&](const char* word) { return lower.find(word) != std::string::npos; });
}

/// What stands for the * of the pattern in this name, if the name fits.
std::optional<std::string> word_in(const std::string& name, const std::string& pattern) {
  const std::string lower = lower_case(name);
  const std::size_t star = pattern.find('*');
  if (lower.size() < pattern.size() || !lower.starts_with(pattern.substr(0, star)) ||
      !lower.ends_with(pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return lower.substr(star, lower.size() + 1 - pattern.size());
}

/// The patterns of a file's complete sets of q, k and v.
struct Patterns {
  std::string chosen = "*";
  std::vector<std::string> others;  // whose masks and key ranges do not concern the chosen tensors
};

Patterns patterns_around(const Contents& contents, const Matches& qkv) {
  Patterns patterns;
  for (const auto& [pattern, set] : sets_by_pattern(contents)) {
    if (std::ranges::count(set, Matches{}) != 0) continue;
    if (set == TensorSet{{{qkv[0]}, {qkv[1]}, {qkv[2]}}}) patterns.chosen = pattern;
    const auto fits = [&pattern = pattern](const Entry* entry) { return word_in(entry->name, pattern).has_value(); };
    if (std::ranges::none_of(qkv, fits)) patterns.others.push_back(pattern);
  }
  return patterns;
}

void refuse_settings(std::vector<std::string> unused, const Patterns& patterns, const Matches& qkv,
                     std::span<const std::string> left_out) {
  std::erase_if(unused, [&](const std::string& name) {
    return !looks_like_a_setting(name) ||
           std::ranges::any_of(patterns.others, [&](const auto& other) { return word_in(name, other).has_value(); });
  });
  if (unused.empty()) return;
  std::string flag =
      sentence("--tensors ", excerpt(qkv[0]->name), ',', excerpt(qkv[1]->name), ',', excerpt(qkv[2]->name));
  for (const std::string& name : left_out) flag += ',' + excerpt(name);
  for (const std::string& name : unused) flag += ',' + excerpt('-' + name);
  refuse("has ", listed(unused), ", which may change the result and would not be used; say the same with --causal, ",
         "--window, --scale, or tensors named seq_lens, key_start and key_end, and add ", flag);
}

}  // namespace

Chosen choose_tensors(Contents contents, std::span<const std::string> names) {
  const auto left_out = names.subspan(std::min(names.size(), kQkvNames.size()));
  for (const std::string& name : left_out) {
    if (!name.starts_with('-'))
      refuse("needs three names, for q, k and v, and then only -NAME, but was given ", excerpt(name));
    std::erase_if(contents.tensors, [&](const Entry& entry) { return entry.name == name.substr(1); });
    std::erase(contents.metadata_keys, name.substr(1));
  }
  const TensorSet set =
      names.empty() ? find_set(contents) : named_set(contents, names.first(names.size() - left_out.size()));
  Matches used{&only(set[0]), &only(set[1]), &only(set[2])};
  Chosen chosen{.qkv = {*used[0], *used[1], *used[2]}};
  const std::string q_name = lower_case(used[0]->name);
  if (names.empty() && q_name != "q" && q_name != "query") {
    chosen.notes.push_back(sentence("read ", listed({used[0]->name, used[1]->name, used[2]->name}), " as q, k and v"));
  }

  const Patterns patterns = patterns_around(contents, used);
  for (std::size_t i = 0; i < kRangeNames.size(); ++i) {
    Matches matches;
    for (const Entry& entry : contents.tensors) {
      if (lower_case(entry.name) == kRangeNames[i] || word_in(entry.name, patterns.chosen) == kRangeNames[i])
        matches.push_back(&entry);
    }
    if (matches.empty()) continue;
    chosen.range[i] = only(matches);
    used.push_back(matches[0]);
  }

  std::vector<std::string> unused;
  for (const Entry& entry : contents.tensors) {
    if (std::ranges::count(used, &entry) == 0) unused.push_back(entry.name);
  }
  if (!unused.empty()) chosen.notes.push_back("ignored the file's " + listed(unused));
  unused.insert(unused.end(), contents.metadata_keys.begin(), contents.metadata_keys.end());
  refuse_settings(std::move(unused), patterns, used, left_out);
  return chosen;
}

}  // namespace flashladder::files
