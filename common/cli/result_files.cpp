#include "cli/result_files.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dtypes.h"
#include "base/refuse.h"
#include "cli/commit.h"
#include "cli/json.h"
#include "emulator/count_keys.h"
#include "harness/bytes.h"

namespace flashladder::cli {
namespace {

using namespace harness;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T, class Member>
Json or_null(const std::optional<T>& whole, Member T::* member) {
  return whole ? Json(*whole.*member) : Json();
}

Json machine_record(const Machine& machine, std::optional<Pace> pace) {
  const Device& device = machine.backend().device();
  const Gpu* gpu = as_gpu(machine);
  return {{"commit", kCommit},
          {"backend", gpu != nullptr ? "gpu" : "emulator"},
          {"gpu", gpu != nullptr ? Json(device.name) : Json()},
          {"arch", sentence("sm_", device.sm)},
          {"driver", gpu != nullptr ? Json(gpu->driver()) : Json()},
          {"toolkit", gpu != nullptr ? Json(gpu->toolkit()) : Json()},
          {"tuned_tiles", or_null(std::string(machine.backend().tuned_tiles()))},
          {"timing", gpu != nullptr && pace ? Json(name_of(*pace)) : Json()}};
}

Json workload_record(const Workload& w) {
  const char* causal = w.mask == Mask::causal ? "bottom-right" : w.mask == Mask::causal_top_left ? "top-left" : "";
  const bool windowed = w.window.left >= 0 || w.window.right >= 0;
  Json record{{"batch", w.batch},
              {"heads", w.heads},
              {"kv_heads", w.kv_heads},
              {"seq_q", w.seq_q},
              {"seq_k", w.seq_k},
              {"dim", w.dim},
              {"dtype", name_of(w.dtype)},
              {"causal", or_null(causal)},
              {"scale", or_null(w.scale)},
              {"window", windowed ? Json{w.window.left, w.window.right} : Json()},
              {"key_ranges", w.has_key_ranges()},
              {"dropout", w.dropout_p}};
  if (w.value_dim() != w.dim) record["dim_v"] = w.dim_v;
  if (w.bias) record["bias"] = {w.bias->batch, w.bias->heads, w.bias->seq, w.bias->dim};
  if (w.softcap != 0) record["softcap"] = w.softcap;
  if (w.sinks) record["sinks"] = true;
  return record;
}

Json counts_record(const Rung& rung) {
  Json record;
  for (const auto& [key, member, written_for] : emulation::kCountKeys) {
    if (written_for == emulation::CountKey::any_kernel) record[key] = or_null(rung.counts, member);
  }
  return record;
}

Json ladder_record(const Rung& rung, const Ladder& ladder) {
  Json record = check_record(rung);
  record.update({{"seconds", or_null(rung.timing, &Timing::median)},
                 {"seconds_min", or_null(rung.timing, &Timing::fastest)},
                 {"seconds_max", or_null(rung.timing, &Timing::slowest)},
                 {"tflops", rung.timing ? Json(ladder.tflops(rung)) : Json()},
                 {"speedup_over_previous", or_null(rung.over_previous, &Speedup::value)},
                 {"speedup_over_stage0", or_null(rung.over_stage0, &Speedup::value)}});
  record.update(counts_record(rung));
  record["peak_bytes"] = rung.left_out() || rung.is_step ? Json() : Json(std::llround(ladder.peak_bytes(rung)));
  record.update(
      {{"rounds", or_null(rung.timing, &Timing::rounds)},
       {"speedup_over_previous_margin", or_null(rung.over_previous, &Speedup::margin)},
       {"speedup_over_stage0_margin", or_null(rung.over_stage0, &Speedup::margin)},
       {"remark", or_null(rung.verdict ? rung.verdict->remark : "")},
       {"clock_mhz", rung.timing && rung.timing->hertz > 0 ? Json(std::lround(rung.timing->hertz / 1e6)) : Json()}});
  return record;
}

Json explain_record(const Rung& rung, const Anatomy& anatomy, const Workload& workload) {
  const auto per_score = [&](const Json& count) {
    return count.is_null() ? Json() : Json(count.get<double>() / workload.useful_scores());
  };
  Json record = check_record(rung);
  record.update(counts_record(rung));
  record.update({{"mmas_per_score", per_score(record["mmas"])},
                 {"exp2s_per_score", per_score(record["exp2s"])},
                 {"vector_instructions_per_score", anatomy.main_loop ? Json(anatomy.main_loop->per_score()) : Json()},
                 {"launches", Json::array()}});
  for (const Resources& launch : anatomy.launches) {
    record["launches"].push_back({{"threads", launch.threads},
                                  {"registers", launch.registers},
                                  {"local_bytes", launch.local_bytes},
                                  {"shared_bytes", launch.shared_bytes},
                                  {"blocks_per_multiprocessor", launch.blocks_per_multiprocessor},
                                  {"occupancy", launch.occupancy}});
  }
  return record;
}

// A file's name need not be UTF-8.
std::string text_of(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

Baseline baseline_in(const Json& json, const std::string& card, Pace pace, std::span<const Workload> grid) {
  if (json.at("schema") != kSchema) refuse("has schema ", json["schema"].dump(), ", and this program reads ", kSchema);
  if (json.at("command") != "sweep") refuse("was written by ", json["command"].dump(), ", not by a sweep");
  if (json.at("gpu") != card) refuse("was measured on ", json["gpu"].dump(), ", and this card is \"", card, '"');
  const Json timing = json.value("timing", Json(name_of(Pace::sustained)));
  if (timing != name_of(pace)) {
    refuse("has ", timing.dump(), " times; ", pace == Pace::burst ? "add" : "leave out",
           " --sustained to compare with it");
  }

  Baseline baseline;
  for (const Json& cell : json.at("cells")) {
    const auto place = std::ranges::find_if(grid, [&](const Workload& workload) {
      Json stored = workload_record({});  // an older file lacks the keys of the newer masks
      stored.update(cell.at("problem"));
      Json wanted = stored;
      wanted.update(workload_record(workload));
      return stored == wanted;
    });
    for (const Json& kernel : cell.at("kernels")) {
      if (place == grid.end() || kernel.at("seconds").is_null()) continue;
      const Timing time{kernel["seconds"], kernel.at("seconds_min"), kernel.at("seconds_max")};
      if (!(0 < time.fastest && time.fastest <= time.median && time.median <= time.slowest))
        refuse("has impossible times");
      baseline[{place - grid.begin(), kernel.at("name").get<std::string>()}] = time;
    }
  }
  return baseline;
}

/// These came later, so in a CSV file they stand after all other columns.
constexpr std::array kAppendedColumns{
    "window", "key_ranges", "dropout",  "rounds", "speedup_over_previous_margin", "speedup_over_stage0_margin",
    "remark", "timing",     "clock_mhz"};

std::string csv_cell(const Json& value) {
  if (value.is_null() || (value.is_number() && !std::isfinite(value.get<double>()))) return "";
  if (value.is_number()) return value.dump();
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, 1, '\'');  // or a spreadsheet would take it for a formula
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  for (std::size_t at = text.find('"'); at != std::string::npos; at = text.find('"', at + 2)) text.insert(at, 1, '"');
  return '"' + text + '"';
}

}  // namespace

Json problem_record(const Ladder& ladder, const std::string& input) {
  Json record = workload_record(ladder.workload);
  record.update({{"input", or_null(input)}, {"checked_rows", ladder.checked_rows}});
  const Pass pass = ladder.workload.pass;
  record.update({{"backward", pass != Pass::forward}, {"deterministic", pass != Pass::backward}});
  return record;
}

Json check_record(const Rung& rung) {
  const char* check = "skipped";
  if (rung.verdict)
    check = rung.failed() ? "failed" : rung.verdict->outcome == Outcome::passed ? "passed" : "no_verdict";
  return {{"name", rung.name},
          {"runs", or_null(rung.runs)},
          {"exact", rung.exact},
          {"check", check},
          {"reason", or_null(rung.verdict ? rung.verdict->reason : rung.skipped)},
          {"relative_error", or_null(rung.verdict, &Verdict::relative_error)},
          {"rmse", or_null(rung.verdict, &Verdict::rmse)},
          {"workspace_bytes", rung.left_out() || rung.is_step ? Json() : Json(rung.workspace_bytes)}};
}

std::string document(const char* command, const Machine& machine, std::optional<Pace> pace, const Json& contents) {
  Json json{{"schema", kSchema}, {"command", command}};
  json.update(machine_record(machine, pace));
  json.update(contents);
  return text_of(json);
}

Json cell_record(const Ladder& ladder, const std::string& input) {
  Json kernels = Json::array();
  for (const Rung& rung : ladder.rungs) {
    Json record = ladder_record(rung, ladder);
    for (const Rung* earlier = ladder.rungs.data(); rung.timing && earlier != &rung; ++earlier) {
      if (!earlier->timing) continue;
      const Speedup speedup = speedup_of(*rung.timing, *earlier->timing);
      record["speedups"][earlier->name] = std::round(speedup.value * 1e6) / 1e6;
      record["margins"][earlier->name] = std::round(speedup.margin * 1e6) / 1e6;
    }
    kernels.push_back(std::move(record));
  }
  return {{"problem", problem_record(ladder, input)}, {"kernels", kernels}, {"warnings", ladder.warnings()}};
}

std::string ladder_json(const Results& results) {
  return document("ladder", results.machine, results.ladder.pace(), cell_record(results.ladder, results.input));
}

std::string ladder_csv(const Results& results) {
  std::string header, lines;
  for (const Rung& rung : results.ladder.rungs) {
    Json record = ladder_record(rung, results.ladder);
    record.update(problem_record(results.ladder, results.input));
    record.update(machine_record(results.machine, results.ladder.pace()));
    for (const char* key : kAppendedColumns) {
      const Json value = record.at(key);
      record.erase(key);
      record[key] = value;
    }
    header.clear();
    for (const auto& item : record.items()) {
      header += item.key() + ',';
      lines += csv_cell(item.value()) + ',';
    }
    header.back() = lines.back() = '\n';
  }
  return header + lines;
}

std::string explain_json(const Results& results, const std::vector<Anatomy>& anatomies) {
  Json kernels = Json::array();
  for (std::size_t i = 0; i < anatomies.size(); ++i) {
    kernels.push_back(explain_record(results.ladder.rungs.at(i), anatomies[i], results.ladder.workload));
  }
  return document("explain", results.machine, std::nullopt,
                  {{"problem", problem_record(results.ladder, results.input)}, {"kernels", kernels}});
}

std::string list_json(std::span<const KernelInfo> infos) {
  Json list = Json::array();
  for (const KernelInfo& info : infos) {
    Json dtypes = Json::array();
    for (const DType dtype : info.dtypes) dtypes.push_back(name_of(dtype));
    list.push_back({{"name", info.name},
                    {"stage", info.stage},
                    {"exact", info.exact},
                    {"dtypes", dtypes},
                    {"available", info.available}});
  }
  return text_of(list);
}

std::string sweep_json(const Machine& machine, std::span<const Ladder> cells, std::size_t planned) {
  Json records = Json::array();
  std::optional<Pace> pace;
  for (const Ladder& cell : cells) {
    records.push_back(cell_record(cell));
    if (!pace) pace = cell.pace();
  }
  return document("sweep", machine, pace, {{"complete", cells.size() == planned}, {"cells", records}});
}

std::string sweep_csv(const Machine& machine, std::span<const Ladder> cells) {
  std::string text;
  for (const Ladder& cell : cells) {
    const std::string lines = ladder_csv({machine, cell});
    text += lines.substr(text.empty() ? 0 : lines.find('\n') + 1);  // one header is enough
  }
  return text;
}

Baseline read_baseline(const std::string& path, const Machine& machine, Pace pace, std::span<const Workload> grid) {
  return files::naming_file(path, [&] {
    try {
      return baseline_in(Json::parse(files::InputFile(path).start(UINT64_MAX)), machine.backend().device().name, pace,
                         grid);
    } catch (const Json::exception&) {
      refuse("is not the JSON of a sweep");
    }
  });
}

}  // namespace flashladder::cli
