#include "harness/files/names.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "base/refuse.h"
#include "harness/files/bytes.h"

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
  constexpr std::array kWords = {"mask",    "causal",  "scal",   "window",    "bias",   "alibi",
                                 "dropout", "softcap", "seqlen", "key_start", "key_end"};
  return std::ranges::any_of(kWords, [&](const char* word) { return lower.find(word) != std::string::npos; });
}

void note_what_is_ignored(const Contents& contents, const Matches& used, std::vector<std::string>& notes) {
  std::vector<std::string> settings, others;
  for (const Entry& entry : contents.tensors) {
    if (std::ranges::count(used, &entry) == 0)
      (looks_like_a_setting(entry.name) ? settings : others).push_back(entry.name);
  }
  for (const std::string& key : contents.metadata_keys) {
    if (looks_like_a_setting(key)) settings.push_back(key);
  }
  if (!settings.empty()) {
    notes.push_back(sentence("ignored the file's ", listed(settings),
                             "; use --causal, --window, --scale, or tensors named key_start and key_end"));
  }
  if (!others.empty()) notes.push_back("ignored the file's " + listed(others));
}

}  // namespace

Chosen choose_tensors(const Contents& contents, std::span<const std::string> names) {
  const TensorSet set = names.empty() ? find_set(contents) : named_set(contents, names);
  Matches used{&only(set[0]), &only(set[1]), &only(set[2])};
  Chosen chosen{.qkv = {*used[0], *used[1], *used[2]}};
  const std::string q_name = lower_case(used[0]->name);
  if (names.empty() && q_name != "q" && q_name != "query") {
    chosen.notes.push_back(sentence("read ", listed({used[0]->name, used[1]->name, used[2]->name}), " as q, k and v"));
  }

  for (std::size_t i = 0; i < kRangeNames.size(); ++i) {
    Matches matches;
    for (const Entry& entry : contents.tensors) {
      if (lower_case(entry.name) == kRangeNames[i]) matches.push_back(&entry);
    }
    if (matches.empty()) continue;
    chosen.range[i] = only(matches);
    used.push_back(matches[0]);
  }
  note_what_is_ignored(contents, used, chosen.notes);
  return chosen;
}

}  // namespace flashladder::files
