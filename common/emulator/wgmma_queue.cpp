#include "emulator/wgmma_queue.h"

#include <algorithm>
#include <cstring>

#include "emulator/findings.h"
#include "emulator/tensor_core.h"

namespace flashladder::emulation {
namespace {

// A signalling NaN. Arithmetic makes it a quiet one, so even `x *= factor` shows as a write.
constexpr uint32_t kRegisterPoison = 0x7FA0'DEAD;
constexpr std::array<uint32_t, 4> kFragmentPoison = {kRegisterPoison, kRegisterPoison, kRegisterPoison,
                                                     kRegisterPoison};

int thread_of(int lane) { return thread_number() / kLanes * kLanes + lane; }

}  // namespace

float* WgmmaQueue::issue(const PerLane<float*>& registers, int columns, bool accumulate, Where where) {
  const int fragments = columns / 8;
  auto accumulator = std::ranges::find_if(accumulators_, [&](const Accumulator& busy) {
    return registers[0] < busy.registers[0] + busy.columns / 2 && busy.registers[0] < registers[0] + columns / 2;
  });

  if (accumulator == accumulators_.end()) {
    if (!fenced_)
      fail(where, "race/no-wgmma-fence",
           "no wgmma_fence lies between this wgmma and the code that last used its registers");
    accumulator =
        accumulators_.insert(accumulator, {registers, columns, std::vector<float>(kRows * std::size_t(columns))});
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int f = 0; f < fragments; ++f) {
        float* const fragment = registers[lane] + 4 * f;
        for (int i = 0; i < 4; ++i) accumulator->values[8 * f + accumulator_index(lane, i, columns)] = fragment[i];
        std::memcpy(fragment, &kFragmentPoison, sizeof(kFragmentPoison));
      }
    }
  } else if (accumulator->registers != registers || accumulator->columns != columns) {
    fail(where, "race/wgmma-shapes", "this wgmma shares registers with one of another shape at ",
         line_of(accumulator->where));
  }

  if (!accumulate) std::ranges::fill(accumulator->values, 0.0F);
  accumulator->wgmma = ++issued_;
  accumulator->where = where;
  return accumulator->values.data();
}

void WgmmaQueue::watch(const PerLane<const void*>& registers, Where where) {
  Operand& operand = operands_.emplace_back(Operand{registers, {}, issued_, where});
  for (int lane = 0; lane < kLanes; ++lane) std::memcpy(&operand.values[lane], registers[lane], sizeof(FragmentC));
}

Time WgmmaQueue::wait(std::size_t pending, Where where) {
  for (; groups_.size() > pending; groups_.erase(groups_.begin())) landed_ = groups_.front();
  fenced_ = false;  // other code may now use the registers

  const auto is_over = [&](const auto& use) { return use.wgmma <= landed_; };
  for (const Operand& operand : operands_) check_unchanged(operand, where);
  for (const Accumulator& accumulator : accumulators_) {
    if (is_over(accumulator)) land(accumulator, where);
  }
  std::erase_if(operands_, is_over);
  std::erase_if(accumulators_, is_over);
  return landed_;
}

void WgmmaQueue::land(const Accumulator& accumulator, Where where) {
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int f = 0; f < accumulator.columns / 8; ++f) {
      float* const fragment = accumulator.registers[lane] + 4 * f;
      if (std::memcmp(static_cast<void*>(fragment), &kFragmentPoison, sizeof(kFragmentPoison)) != 0) {
        fail_thread(thread_of(lane), where, "race/wgmma-accumulator",
                    "the accumulator of the wgmma at " + line_of(accumulator.where) + " changed before this wait");
      }
      for (int i = 0; i < 4; ++i)
        fragment[i] = accumulator.values[8 * f + accumulator_index(lane, i, accumulator.columns)];
    }
  }
}

void WgmmaQueue::check_unchanged(const Operand& operand, Where where) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (std::memcmp(&operand.values[lane], operand.registers[lane], sizeof(FragmentC)) == 0) continue;
    fail_thread(thread_of(lane), where, "race/wgmma-operand",
                "operand A of the wgmma at " + line_of(operand.where) + " changed before this wait");
  }
}

void WgmmaQueue::check_idle() const {
  if (accumulators_.empty()) return;
  fail(accumulators_.front().where, "in flight/wgmma", "the thread exits, and has not waited for this wgmma");
}

}  // namespace flashladder::emulation
