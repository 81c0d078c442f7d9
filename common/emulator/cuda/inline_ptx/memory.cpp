// Loads, stores, atomics and copies.
#include <algorithm>
#include <cstring>

#include "emulator/cuda/inline_ptx/statement.h"
#include "emulator/cuda/program.h"
#include "emulator/cuda/races.h"
#include "emulator/observer.h"
#include "ptx/cp_async.cuh"
#include "ptx/tma.cuh"

namespace flashladder::cuda {
namespace ptx {
namespace {

using emulation::Action, emulation::fail, emulation::observe, emulation::Site, emulation::this_block, std::uint64_t;

/// What a CUtensorMap holds here.
struct EncodedMap {
  emulation::TensorMap map;
  std::size_t bytes;
  int rank;  // 0 if the emulator has no such box
};

/// There are no caches here.
void drop_cache_hints(Statement& s) {
  s.drop({"L1::", "L2::"});
  s.take_one({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  s.take("nc");
}

/// Whether it orders other accesses, as a fence does.
bool take_order(Statement& s) {
  s.take_one({"cta", "gpu", "sys"});
  s.take_one({"weak", "relaxed", "volatile"});
  return !s.take_one({"acquire", "release", "acq_rel"}).empty();
}

/// Takes the state space, and gives a function that makes a pointer of operand i.
auto decode_pointer(Statement& s, int i) {
  const bool in_shared = take_shared(s);
  s.take_one({"global", "const"});
  return [in_shared, operand = s.operand(i)](Frame& f) {
    return in_shared ? shared_pointer(shared_address_of(operand, f, false))
                     : reinterpret_cast<void*>(operand.address(f));
  };
}

Step load_or_store(Statement& s, Action does) {
  drop_cache_hints(s);
  const bool orders = take_order(s);
  const int vector = s.take("v4") ? 4 : s.take("v2") ? 2 : 1;
  const Type type = s.take_type();
  const Operand& values = s.operand(does == Action::read ? 0 : 1, vector * type.count);
  const int each = type.bits / 8, bytes = each * values.size();
  if (bytes < 1 || bytes > emulation::kChunkBytes) s.lack();
  return [=, pointer_of = decode_pointer(s, does == Action::read ? 1 : 0)](Frame& f) {
    if (orders) fence();
    auto* const pointer = static_cast<std::byte*>(pointer_of(f));
    access(does, pointer, bytes, bytes, f.where);
    for (int i = 0; i < values.size(); ++i) {
      if (does == Action::write) {
        std::memcpy(pointer + i * each, &values(f, i), each);
      } else {
        std::memcpy(&values(f, i), pointer + i * each, each);
        values(f, i) = type.extend(values(f, i));
      }
    }
  };
}

/// atom and red
Step atomic(Statement& s, bool returns) {
  drop_cache_hints(s);
  s.take("noftz");
  const bool orders = take_order(s);
  const std::string_view operation = s.take_one({"add", "min", "max", "exch", "cas"});
  const Type type = s.take_type();
  if (operation.empty() || type.bytes() > 8) s.lack();
  const int first = returns ? 1 : 0;
  const Operand &b = s.operand(first + 1), &c = s.operand(first + (operation == "cas" ? 2 : 1));

  const auto change = [=](uint64_t old, Frame& f) {
    const uint64_t x = type.extend(old), y = type.extend(b(f));
    if (operation == "exch" || operation == "cas") return operation == "exch" || x == y ? c(f) : x;
    const bool less = type.format == Format::integer ? std::int64_t(x) < std::int64_t(y) : x < y;
    if (!type.is_float()) return operation == "add" ? x + y : less == (operation == "min") ? x : y;
    uint64_t sums = 0;
    for (int i = 0; i < type.count; ++i) sums |= type.narrow(type.widen(x, i) + type.widen(y, i)) << i * type.bits;
    return sums;
  };
  if (type.is_float() && operation != "add") s.lack();
  return [=, d = s.operand(0), pointer_of = decode_pointer(s, first)](Frame& f) {
    if (orders) fence();
    uint64_t old = 0, changed = 0;
    do changed = change(old, f);
    while (!swap_if_equal(pointer_of(f), &old, &changed, type.bytes(), operation != "add", f.where));
    if (returns) d(f) = old;
  };
}

Step convert_address(Statement& s) {
  const bool to_space = s.take("to"), in_shared = take_shared(s);
  if (!s.take("u64") || (!in_shared && !s.take("global"))) s.lack();
  return [=, d = s.operand(0), a = s.operand(1)](Frame& f) {
    d(f) = !in_shared ? a(f)
           : to_space ? shared_address_of(a, f, true)
                      : reinterpret_cast<uint64_t>(shared_pointer(a(f)));
  };
}

/// A fourth operand says how many bytes to read. The rest are zeros.
Step copy(Statement& s) {
  const std::size_t operands = s.operands.size() - (s.take("L2::cache_hint") ? 1 : 0);
  const bool only_16 = s.take("cg");
  drop_cache_hints(s);
  if (!take_shared(s) || !s.take("global")) s.lack();
  const Operand& limit = s.operand(operands > 3 ? 3 : 2);
  return [=, to = s.operand(0), from = s.operand(1), size = s.operand(2)](Frame& f) {
    const Site site{"cp_async", f.where};
    emulation::require_sm(80, site);
    const int bytes = size.integer(f);
    const int read = !limit.is_predicate ? limit.integer(f) : limit.is_true(f) ? 0 : bytes;
    if ((bytes != 16 && (only_16 || (bytes != 4 && bytes != 8))) || read < 0 || read > bytes) {
      fail(f.where, "bad operand/cp-async", "a cp.async of ", bytes, " bytes that reads ", read);
    }
    const std::uint32_t address = shared_address_of(to, f, false);
    const void* const source = read > 0 ? reinterpret_cast<const void*>(from.address(f)) : nullptr;
    observe({.action = Action::cp_async, .site = site, .shared = address, .global = source, .bytes = bytes});
    if (read > 0) note_global(Action::read, check_global_read(source, read, f.where), source, read, f.where);
    count_sectors(false, source, bytes, f.where);
    emulation::start_cp_async(address, source, bytes, read, f.where);
  };
}

Step copy_box(Statement& s) {
  s.drop({"L2::cache_hint", "tile"});
  const int rank = s.take("2d") ? 2 : s.take("3d") ? 3 : s.take("4d") ? 4 : 0;
  if (rank == 0 || !take_shared(s) || !s.take("global") || !s.take("mbarrier::complete_tx::bytes")) s.lack();
  return [rank, to = s.operand(0), from = s.operand(1, rank + 1), barrier = s.operand(2)](Frame& f) {
    EncodedMap encoded;
    std::memcpy(static_cast<void*>(&encoded), reinterpret_cast<const void*>(from(f)), sizeof(encoded));
    if (encoded.rank == 0) {
      fail(f.where, "unsupported/tensor-map",
           "the emulator's TMA has only boxes of rows of 128 bytes, with the 128-byte swizzle");
    }
    if (encoded.rank != rank)
      fail(f.where, "bad operand/tensor-map", "the tensor map does not have ", rank, " dimensions");
    const auto coordinate = [&](int axis) { return axis < rank ? from.integer(f, axis + 1) : 0; };
    const emulation::Box box{encoded.map, coordinate(3), coordinate(2), coordinate(1), coordinate(0)};
    const std::uint32_t address = shared_address_of(to, f, false), full = shared_address_of(barrier, f, false);
    observe_on_mbarrier(full, {.action = Action::tma,
                               .site = {"tma_load", f.where},
                               .shared = address,
                               .global = box.chunk(0),
                               .bytes = box.bytes()});
    check_global_read(encoded.map.data, encoded.bytes, f.where);
    emulation::Counts& counts = this_block().counts;
    for (int offset = 0; offset < box.bytes(); offset += emulation::kSectorBytes) {
      if (box.chunk(offset) != nullptr) ++counts.sectors_read;
    }
    emulation::load_box(address, box, full, f.where);
  };
}

}  // namespace

bool take_shared(Statement& s) { return !s.take_one({"shared", "shared::cta", "shared::cluster"}).empty(); }

/// A GPU takes a pointer for .shared too, because the low bits of the pointer are the address.
std::uint32_t shared_address_of(const Operand& operand, Frame& frame, bool is_generic) {
  const auto* const pointer = reinterpret_cast<const void*>(operand.address(frame));
  if (is_generic || is_shared(pointer)) return shared_address(pointer, frame.where);
  return static_cast<std::uint32_t>(operand.address(frame));
}

Step decode_memory(Statement& s) {
  if (s.is("ld")) return load_or_store(s, Action::read);
  if (s.is("st")) return load_or_store(s, Action::write);
  if (s.is("atom")) return atomic(s, true);
  if (s.is("red")) return atomic(s, false);
  if (s.is("cvta")) return convert_address(s);
  if (s.is("cp.async.bulk.tensor")) return copy_box(s);
  if (s.is("cp.async.commit_group")) {
    return [](Frame& f) {
      observe({.action = Action::cp_async_commit, .site = {"cp_async_commit", f.where}});
      emulation::cp_async_commit();
    };
  }
  if (const bool all = s.is("cp.async.wait_all"); all || s.is("cp.async.wait_group")) {
    return [all, groups = all ? Operand{} : s.operand(0)](Frame& f) {
      const int pending = all ? 0 : groups.integer(f);
      if (all) observe({.action = Action::cp_async_commit, .site = {"cp_async_commit", f.where}});
      observe({.action = Action::cp_async_wait, .site = {"cp_async_wait", f.where}, .count = pending});
      if (all) emulation::cp_async_commit();
      emulation::cp_async_wait(pending);
    };
  }
  if (s.is("cp.async")) return copy(s);
  if (s.is("prefetch") || s.is("createpolicy")) {
    s.words.clear();
    return [](Frame&) {};
  }
  return nullptr;
}

}  // namespace ptx

bool encode_tensor_map(void* to, const TensorMapRequest& wanted) {
  const auto along = [&](const auto* list, int axis, std::int64_t beyond) {
    return axis < wanted.rank ? static_cast<std::int64_t>(list[axis]) : beyond;
  };
  const int bytes = wanted.element_bytes;
  const bool is_known = wanted.is_plain && bytes <= 2 && wanted.rank >= 2 && wanted.rank <= 4 &&
                        along(wanted.box, 0, 0) * bytes == emulation::kBoxRowBytes &&
                        along(wanted.box, 2, 1) * along(wanted.box, 3, 1) == 1;
  ptx::EncodedMap encoded{};
  if (is_known) {
    const auto extent = [&](int axis) { return along(wanted.extents, axis, 1); };
    const auto stride = [&](int axis) {
      return axis < wanted.rank ? std::int64_t(wanted.strides[axis - 1]) / bytes : 0;
    };
    std::int64_t elements = extent(0);
    for (int axis = 1; axis < 4; ++axis) elements += (extent(axis) - 1) * stride(axis);
    try {
      encoded = {emulation::make_tensor_map({wanted.data,
                                             bytes == 1 ? DType::fp8 : DType::fp16,
                                             {extent(3), extent(2), extent(1), extent(0)},
                                             Strides{stride(3), stride(2), stride(1)}},
                                            static_cast<int>(wanted.box[1])),
                 static_cast<std::size_t>(elements * bytes), wanted.rank};
    } catch (const Error&) {
      return false;
    }
  }
  static_assert(sizeof(encoded) <= 128);
  std::memcpy(to, &encoded, sizeof(encoded));
  return true;
}

}  // namespace flashladder::cuda
