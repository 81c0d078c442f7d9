// The parts from which result files are made. Within a schema, keys are only ever appended.
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "harness/ladder.h"

namespace flashladder::cli {

using Json = nlohmann::ordered_json;

/// `input` is the file's name, or empty for seeded inputs.
Json problem_record(const harness::Ladder& ladder, const std::string& input = "");

/// A kernel's name, verdict and errors.
Json check_record(const harness::Rung& rung);

/// A problem, and each kernel's verdict, time and counts.
Json cell_record(const harness::Ladder& ladder, const std::string& input = "");

/// A whole file: the schema, the machine and the kind of timing, if any, and then the contents.
std::string document(const char* command, const harness::Machine& machine, std::optional<harness::Pace> pace,
                     const Json& contents);

}  // namespace flashladder::cli
