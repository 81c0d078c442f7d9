#include "emulator/findings.h"

#include <algorithm>
#include <bit>

#include "emulator/block.h"

namespace flashladder::emulation {
namespace {

std::string index_text(cuda::uint3 index, cuda::dim3 extent) {
  return extent.y * extent.z == 1 ? sentence(index.x) : sentence('(', index.x, ", ", index.y, ", ", index.z, ')');
}

Site site_of(const Thread& thread) {
  return (thread.warp->gathered & thread.lane_bit()) != 0 ? thread.warp->site : thread.site;
}

std::string state_of(const Thread& thread) {
  if (thread.exited) return "exited";
  return sentence("in ", site_of(thread).instruction, " at ", line_of(site_of(thread).where));
}

/// A line for each run of threads that are at the same place.
std::string states_of(std::span<const Thread> threads) {
  std::string text;
  for (auto first = threads.begin(); first != threads.end();) {
    const std::string state = state_of(*first);
    const auto end = std::find_if(first, threads.end(), [&](const Thread& next) { return state_of(next) != state; });
    const int last = (end - 1)->index;
    text += last == first->index ? "\n  thread " : sentence("\n  threads ", thread_text(first->index), " to ");
    text += sentence(thread_text(last), ": ", state);
    first = end;
  }
  return text;
}

}  // namespace

std::string thread_text(int thread) { return index_text(index_in(blockDim, thread), blockDim); }

void fail_thread(int thread, Where where, const char* id, const std::string& what, const Evidence& evidence) {
  const std::string who = sentence("block ", index_text(blockIdx, gridDim), ", thread ", thread_text(thread));
  throw Finding(id, where, sentence(who, ": ", kind_of(id), ": ", what), thread, evidence);
}

void fail_stuck(const Block& block) {
  const std::span<const Thread> threads = block.threads();
  const Thread& first = *std::ranges::find(threads, false, &Thread::exited);
  for (const Warp& warp : block.warps()) {
    if (warp.gathered == 0 || warp.gathered == kEveryLane) continue;
    fail_thread(warp.index * kLanes + std::countr_zero(warp.gathered), warp.site.where,
                "partial collective/missing-lanes",
                sentence("only ", std::popcount(warp.gathered), " of the warp's 32 lanes reach ", warp.site.instruction,
                         states_of(threads)));
  }
  fail_thread(first.index, site_of(first).where, "deadlock/stuck", "no thread can go on" + states_of(threads));
}

}  // namespace flashladder::emulation
