// Barriers, fences, shuffles and votes.
#include <bit>

#include "emulator/cuda/inline_ptx/statement.h"
#include "emulator/cuda/lanes.h"
#include "emulator/cuda/program.h"
#include "emulator/observer.h"
#include "ptx/barrier.cuh"
#include "ptx/mbarrier.cuh"

namespace flashladder::cuda::ptx {
namespace {

using emulation::Action, emulation::Event, emulation::kLanes, emulation::observe, emulation::Site,
    emulation::this_block;

/// Without a number of threads, it is for the whole block.
Step barrier(Statement& s) {
  s.drop({"cta", "aligned"});
  const bool waits = s.take("sync"), has_count = s.operands.size() > 1;
  if (!waits && !s.take("arrive")) s.lack();
  return [=, number = s.operand(0), count = s.operand(has_count ? 1 : 0)](Frame& f) {
    const int id = number.integer(f), all = this_block().live_warps * kLanes;
    const int threads = has_count ? count.integer(f) : all;
    if (id == 0 && waits && threads == all) return sync_block({"bar_sync", f.where});
    const Site site{waits ? "bar_sync" : "bar_arrive", f.where};
    observe({.action = waits ? Action::barrier_sync : Action::barrier_arrive,
             .site = site,
             .barrier = id,
             .phase = this_block().barriers[id & 15].round,
             .count = threads});
    emulation::reach_named_barrier(site, id, threads, waits);
  };
}

/// An arrival's token is its phase. A try_wait does not return before it is true.
Step mbarrier(Statement& s) {
  s.drop({"b64", "acquire", "release", "relaxed", "cta", "cluster"});
  const bool is_generic = !take_shared(s);
  const bool arrives = s.take("arrive"), expects = s.take("expect_tx"),
             waits = !s.take_one({"try_wait", "test_wait"}).empty();
  const int place = arrives || waits ? 1 : 0;
  const auto address_of = [is_generic, operand = s.operand(place)](Frame& f) {
    return shared_address_of(operand, f, is_generic);
  };
  const bool has_number = std::ssize(s.operands) > place + 1;
  const Operand &result = s.operand(0), &number = s.operand(has_number ? place + 1 : place);

  if (waits) {
    return [=, is_parity = s.take("parity")](Frame& f) {
      const int parity = is_parity ? number.integer(f) : number.integer(f) % 2;
      observe_on_mbarrier(address_of(f), {.action = Action::mbarrier_wait, .site = {"mbarrier_wait", f.where}}, parity);
      emulation::mbarrier_wait({address_of(f)}, parity, f.where);
      result(f) = 1;
    };
  }
  if (arrives) {
    return [=](Frame& f) {
      const std::uint32_t address = address_of(f);
      const int bytes = expects ? number.integer(f) : 0, arrivals = has_number && !expects ? number.integer(f) : 1;
      result(f) = emulation::find_mbarrier(address, f.where).phase;
      for (int i = 0; i < arrivals; ++i) {
        const Site site{expects ? "mbarrier_arrive_expect_tx" : "mbarrier_arrive", f.where};
        observe_on_mbarrier(address, {.action = Action::mbarrier_arrive, .site = site, .count = bytes});
        emulation::mbarrier_arrive_expect_tx({address}, bytes, f.where);
      }
    };
  }
  if (expects)
    return [=](Frame& f) { emulation::find_mbarrier(address_of(f), f.where).missing_bytes += number.integer(f); };
  if (s.take("inval")) return [](Frame&) {};
  if (!s.take("init")) s.lack();
  return [=](Frame& f) {
    observe({.action = Action::mbarrier_init,
             .site = {"mbarrier_init", f.where},
             .shared = address_of(f),
             .bytes = sizeof(std::uint64_t),
             .barrier = static_cast<int>(address_of(f)),
             .count = number.integer(f)});
    emulation::mbarrier_init({address_of(f)}, number.integer(f), f.where);
  };
}

/// The low five bits of `limits` are the last lane of a group, and bits 8 to 12 mask the number of the group.
Step shuffle_lanes(Statement& s) {
  const std::string_view mode = s.take_one({"idx", "bfly", "up", "down"});
  if (mode.empty() || !s.take("b32")) s.lack();
  return [mode, d = s.operand(0), a = s.operand(1), b = s.operand(2), limits = s.operand(3),
          mask = s.operand(4)](Frame& f) {
    const int me = lane(), by = b.integer(f) & 31, group = limits.integer(f) >> 8 & 31;
    const int last = (me & group) | (limits.integer(f) & 31 & ~group);
    const int source = mode == "up"     ? me - by
                       : mode == "down" ? me + by
                       : mode == "bfly" ? me ^ by
                                        : (me & group) | (by & ~group);
    const bool in_group = mode == "up" ? source >= last : source <= last;
    std::uint32_t value = a(f), result = 0;
    shuffle(mask(f), &result, &value, sizeof(value), in_group ? source : me, f.where);
    d(f) = result;
    if (d.size() > 1) d(f, 1) = in_group ? 1 : 0;
  };
}

Step vote_on(Statement& s) {
  const std::string_view mode = s.take_one({"any", "all", "ballot"});
  s.take_type();
  if (mode.empty()) s.lack();
  return [mode, d = s.operand(0), a = s.operand(1), mask = s.operand(2)](Frame& f) {
    const std::uint32_t votes = vote(mask(f), a.is_true(f) != (mode == "all"), f.where);
    d(f) = mode == "ballot" ? votes : (votes != 0) == (mode == "any") ? 1 : 0;
  };
}

Step reduce(Statement& s) {
  using Word = std::uint32_t;
  const std::string_view name = s.take_one({"add", "min", "max", "and", "or", "xor"});
  const Type type = s.take_type();
  if (name.empty() || type.is_float()) s.lack();
  const Word sign = type.format == Format::integer && name != "add" ? 1U << 31 : 0;  // flipped, it orders as unsigned
  const Combine combine = name == "add"   ? +[](Word a, Word b) { return a + b; }
                          : name == "min" ? +[](Word a, Word b) { return std::min(a, b); }
                          : name == "max" ? +[](Word a, Word b) { return std::max(a, b); }
                          : name == "and" ? +[](Word a, Word b) { return a & b; }
                          : name == "or"  ? +[](Word a, Word b) { return a | b; }
                                          : +[](Word a, Word b) { return a ^ b; };
  return [=, d = s.operand(0), a = s.operand(1), mask = s.operand(2)](Frame& f) {
    const Site site{"a reduction", f.where};
    emulation::require_sm(80, site);
    d(f) = combine_lanes(mask(f), Word(a(f)) ^ sign, combine, site) ^ sign;
  };
}

}  // namespace

void observe_on_mbarrier(std::uint32_t address, Event event, std::optional<int> parity) {
  if (this_block().observer == nullptr) return;
  event.barrier = static_cast<int>(address);
  event.phase = emulation::find_mbarrier(address, event.site.where).phase;
  if (parity && event.phase % 2 != *parity) --event.phase;
  observe(event);
}

Step decode_together(Statement& s) {
  if (s.is("bar.warp.sync")) return [mask = s.operand(0)](Frame& f) { sync_lanes(mask(f), f.where); };
  if (s.is("bar") || s.is("barrier")) return barrier(s);
  if (s.is("mbarrier")) return mbarrier(s);
  if (s.is("shfl.sync")) return shuffle_lanes(s);
  if (s.is("vote.sync")) return vote_on(s);
  if (s.is("redux.sync")) return reduce(s);
  if (s.is("elect.sync")) {
    return [d = s.operand(0, 2), mask = s.operand(1)](Frame& f) {
      emulation::require_sm(90, {"elect.sync", f.where});
      const int first = std::countr_zero(vote(mask(f), true, f.where));
      d(f, 0) = first;
      d(f, 1) = first == lane() ? 1 : 0;
    };
  }
  if (s.is("fence.proxy.async") || s.is("fence.mbarrier_init")) {
    s.drop({"shared", "global", "release", "cluster"});
    return [](Frame& f) {
      observe({.site = {"fence_proxy_async", f.where}});
      emulation::fence_proxy_async(f.where);
    };
  }
  if (s.is("fence") || s.is("membar")) {
    s.drop({"sc", "acq_rel", "cta", "gpu", "gl", "sys"});
    return [](Frame&) { fence(); };
  }
  if (s.is("trap")) return [](Frame& f) { emulation::fail(f.where, "trap/called", "the kernel has called __trap()"); };
  if (s.is("nanosleep.u32")) return [](Frame&) {};
  return nullptr;
}

}  // namespace flashladder::cuda::ptx
