// ldmatrix, stmatrix, mma and wgmma. Each goes to the twin that the library's kernels use.
#include <cstring>

#include "emulator/cuda/inline_ptx/statement.h"
#include "emulator/observer.h"
#include "ptx/mma.cuh"
#include "ptx/wgmma.cuh"

namespace flashladder::cuda::ptx {
namespace {

using namespace emulation;

/// The first registers of a list as a value of the twins. What the list lacks is zero.
template <class Value>
Value gathered(const Operand& list, Frame& f) {
  std::array<std::uint32_t, sizeof(Value) / 4> words{};
  for (int i = 0; i < list.size(); ++i) words[i] = list(f, i);
  return std::bit_cast<Value>(words);
}

Step move_matrices(Statement& s, bool loads) {
  s.drop({"sync", "aligned"});
  const int count = s.take("x4") ? 4 : s.take("x2") ? 2 : s.take("x1") ? 1 : 0;
  const bool transposed = s.take("trans"), is_generic = !take_shared(s);
  if (count == 0 || !s.take("m8n8") || !s.take("b16")) s.lack();
  const char* const name = !loads ? "stmatrix" : transposed ? "ldmatrix_trans" : "ldmatrix";
  return [=, m = s.operand(loads ? 0 : 1, count), address = s.operand(loads ? 1 : 0)](Frame& f) {
    Shared<Half> row{0};
    if (this_thread().lane() < 8 * count) {
      row.address = shared_address_of(address, f, is_generic);
      observe({.action = loads ? Action::ldmatrix : Action::write,
               .site = {name, f.where},
               .shared = row.address,
               .bytes = kChunkBytes});
    }
    if (!loads) return store_matrices(row, gathered<Vector<Packed<Half>, 4>>(m, f), f.where, count, transposed);
    const auto loaded =
        transposed ? load_matrices<true>(row, f.where, count) : load_matrices<false>(row, f.where, count);
    for (int i = 0; i < count; ++i) m(f, i) = loaded[i].bits;
  };
}

struct MmaShape {
  int m = 0, n = 0, k = 0;
};

MmaShape take_shape(Statement& s) {
  for (const std::string& word : s.words) {
    std::istringstream text(word);
    MmaShape shape;
    char m = 0, n = 0, k = 0;
    if (text >> m >> shape.m >> n >> shape.n >> k >> shape.k && m == 'm' && s.take(word)) return shape;
  }
  s.lack();
}

/// The shapes that the library does not use. A register of A or B holds neighbours along k.
template <class T, int kK>
void other_mma(FragmentC& c, const Operand& a, const Operand& b, Frame& f) {
  constexpr int kEach = 4 / sizeof(T), kRegisters = kK / kEach / 4;
  const auto a_part = gathered<std::array<T, 2 * kRegisters * kEach>>(a, f);
  const auto b_part = gathered<std::array<T, kRegisters * kEach>>(b, f);
  MmaOperands<decltype(a_part), decltype(b_part)> mine{a_part, b_part, c};
  warp_wide({"mma", f.where}, mine, [](auto lanes) {
    Matrix<float, kRows, kK> whole_a;
    Matrix<float, kK, 8> whole_b;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int i = 0; i < kRegisters * kEach; ++i) {
        const int r = i / kEach, k = (r * 4 + lane % 4) * kEach + i % kEach;
        whole_a(lane / 4, k) = widen(lanes[lane].a[i + r * kEach]);
        whole_a(lane / 4 + 8, k) = widen(lanes[lane].a[i + (r + 1) * kEach]);
        whole_b(k, lane / 4) = widen(lanes[lane].b[i]);
      }
    }
    accumulate(lanes, whole_a, whole_b, 1);
  });
}

template <class T>
void usual_mma(FragmentC& c, const Operand& a, const Operand& b, Frame& f) {
  emulation::mma_m16n8k16(c, gathered<FragmentA<T>>(a, f), gathered<FragmentB<T>>(b, f), f.where);
}

void tf32_mma(FragmentC& c, const Operand& a, const Operand& b, Frame& f) {
  c = emulation::mma_m16n8k8_tf32(gathered<Vector<float, 4>>(a, f), gathered<Vector<float, 2>>(b, f), c, f.where);
}

Step mma(Statement& s) {
  struct Form {
    Format format;
    int k, oldest_sm;
    const char* name;
    decltype(&tf32_mma) run;
  };
  static constexpr Form kForms[] = {{Format::f16, 16, 80, "mma_m16n8k16", usual_mma<Half>},
                                    {Format::bf16, 16, 80, "mma_m16n8k16", usual_mma<BFloat16>},
                                    {Format::f16, 8, 75, "mma_m16n8k8", other_mma<Half, 8>},
                                    {Format::bf16, 8, 80, "mma_m16n8k8", other_mma<BFloat16, 8>},
                                    {Format::tf32, 8, 80, "mma_m16n8k8_tf32", tf32_mma},
                                    {Format::e4m3, 32, 89, "mma_m16n8k32_e4m3", other_mma<E4M3, 32>}};
  s.drop({"sync", "aligned"});
  const MmaShape shape = take_shape(s);
  const Type sums = s.take_type(), factors = s.take_type();
  const Form* const form =
      std::ranges::find_if(kForms, [&](const Form& one) { return one.format == factors.format && one.k == shape.k; });
  if (form == std::end(kForms) || shape.m != 16 || shape.n != 8 || s.take_type().format != factors.format ||
      s.take_type().format != sums.format || !sums.is_float() || s.words != std::vector<std::string>{"row", "col"}) {
    s.lack();
  }
  s.words.clear();
  const int each = 32 / sums.bits, b_size = shape.k * factors.bits / 128;
  return [=, d = s.operand(0, 4 / each), a = s.operand(1, 2 * b_size), b = s.operand(2, b_size),
          c = s.operand(3, 4 / each)](Frame& f) {
    const Site site{form->name, f.where};
    require_sm(form->oldest_sm, site);
    observe({.action = Action::mma, .site = site});
    FragmentC x;
    if (each == 1) {
      x = gathered<FragmentC>(c, f);
    } else {
      for (int i = 0; i < 4; ++i) x[i] = sums.widen(c(f, i / 2), i % 2);
    }
    form->run(x, a, b, f);
    for (int i = 0; i < d.size(); ++i) {
      d(f, i) =
          each == 1 ? std::bit_cast<std::uint32_t>(x[i]) : sums.narrow(x[2 * i]) | sums.narrow(x[2 * i + 1]) << 16;
    }
  };
}

/// The variables behind a list if they lie side by side, as in an array, or else null.
void* side_by_side(const Operand& list, Frame& f) {
  auto* const first = list.registers[0] < f.operands ? static_cast<char*>(f.variables[list.registers[0]]) : nullptr;
  for (int i = 1; first != nullptr && i < list.size(); ++i) {
    if (list.registers[i] >= f.operands || f.variables[list.registers[i]] != first + 4 * i) return nullptr;
  }
  return first;
}

struct Wgmma : WgmmaOperands {
  std::array<std::uint32_t, 4> a_part;
  bool a_in_registers, a_transposed, b_transposed;
};

/// An operand in shared memory as floats, [k × along] if `by_k`, and else [along × k].
template <class T>
std::vector<float> read_operand(std::uint64_t descriptor, int along, bool transposed, bool by_k, Where where) {
  constexpr int kK = kDepth<T>;
  std::vector<T> stored(std::size_t(along) * kK);
  read_rows(stored.data(), descriptor, transposed ? kK : along, (transposed ? along : kK) * sizeof(T), where);
  std::vector<float> wide(stored.size());
  std::ranges::transform(stored, wide.begin(), [](T x) { return widen(x); });
  if (transposed == by_k) return wide;
  std::vector<float> turned(wide.size());
  const int rows = transposed ? kK : along, cols = transposed ? along : kK;
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) turned[col * rows + row] = wide[row * cols + col];
  }
  return turned;
}

template <class T>
void run_wgmma(Wgmma& mine, int n, Site site) {
  constexpr int kK = kDepth<T>;
  warp_wide(site, static_cast<WgmmaOperands&>(mine), [&](auto lanes) {
    float* const d = issue_wgmma(lanes, n, kK, site.where);
    Matrix<float, kRows, kK> a;
    if (!mine.a_in_registers) {
      const std::vector<float> all =
          read_operand<T>(mine.a, kWarpsPerGroup * kRows, mine.a_transposed, false, site.where);
      std::memcpy(&a, &all[this_warp().index % kWarpsPerGroup * a.elements.size()], sizeof(a));
    } else if (mine.a_registers != nullptr) {
      a = widen(gather_a<T>(lanes, site.where));
    } else {
      Matrix<T, kRows, kK> narrow;
      for (int lane = 0; lane < kLanes; ++lane) {
        place_a(narrow, lane, std::bit_cast<FragmentA<T>>(static_cast<Wgmma&>(lanes[lane]).a_part));
      }
      a = widen(narrow);
    }
    const std::vector<float> b = read_operand<T>(mine.b, n, mine.b_transposed, true, site.where);
    if constexpr (sizeof(T) == 1) return multiply_accumulate_fp8(a.elements.data(), b.data(), d, n);
    multiply_accumulate(a.elements.data(), b.data(), d, kK, n);
  });
}

/// d, a, b, whether to add, the signs of a and b, and in 16 bits whether a (in shared memory) and b are transposed.
Step wgmma(Statement& s) {
  s.drop({"sync", "aligned"});
  const MmaShape shape = take_shape(s);
  const Type sums = s.take_type(), factors = s.take_type();
  const auto run = factors.format == Format::f16    ? run_wgmma<Half>
                   : factors.format == Format::bf16 ? run_wgmma<BFloat16>
                   : factors.format == Format::e4m3 ? run_wgmma<E4M3>
                                                    : nullptr;
  if (run == nullptr || sums.format != Format::f32 || s.take_type().format != factors.format || shape.m != 64 ||
      shape.n % 8 != 0 || shape.k * factors.bits != 256) {
    s.lack();
  }
  const bool in_registers = s.operand(1).size() == 4, can_turn = factors.bits == 16;
  const char* const name =
      can_turn ? (in_registers ? "wgmma_rs" : "wgmma_ss") : (in_registers ? "wgmma_rs_e4m3" : "wgmma_ss_e4m3");
  return [=, d = s.operand(0, shape.n / 2), a = s.operand(1), b = s.operand(2), adds = s.operand(3),
          a_sign = s.operand(4), b_sign = s.operand(5), a_turned = s.operand(can_turn ? 6 : 5),
          b_turned = s.operand(!can_turn      ? 5
                               : in_registers ? 6
                                              : 7)](Frame& f) {
    Wgmma mine{{side_by_side(d, f), in_registers ? side_by_side(a, f) : nullptr, in_registers ? 0 : a(f), b(f),
                adds.is_true(f)},
               gathered<std::array<std::uint32_t, 4>>(a, f),
               in_registers,
               can_turn && a_turned.is_true(f),
               can_turn && b_turned.is_true(f)};
    if (mine.d == nullptr || a_sign.integer(f) != 1 || b_sign.integer(f) != 1) {
      fail(f.where, "unsupported/ptx", "the emulator's wgmma needs an accumulator that is one array, and scales of 1");
    }
    const Site site{name, f.where};
    observe({.action = Action::wgmma, .site = site, .a = mine.a, .b = mine.b});
    run(mine, shape.n, site);
  };
}

}  // namespace

Step decode_tensor_cores(Statement& s) {
  if (s.is("ldmatrix")) return move_matrices(s, true);
  if (s.is("stmatrix")) return move_matrices(s, false);
  if (s.is("mma")) return mma(s);
  if (s.is("wgmma.mma_async")) return wgmma(s);
  if (s.is("wgmma.fence.sync.aligned")) {
    return [](Frame& f) {
      observe({.site = {"wgmma_fence", f.where}});
      wgmma_fence(f.where);
    };
  }
  if (s.is("wgmma.commit_group.sync.aligned")) {
    return [](Frame& f) {
      observe({.action = Action::wgmma_commit, .site = {"wgmma_commit", f.where}});
      wgmma_commit(f.where);
    };
  }
  if (s.is("wgmma.wait_group.sync.aligned")) {
    return [pending = s.operand(0)](Frame& f) {
      observe({.action = Action::wgmma_wait, .site = {"wgmma_wait", f.where}, .count = pending.integer(f)});
      wait_for_wgmmas(pending.integer(f), f.where);
    };
  }
  if (const bool more = s.is("setmaxnreg.inc.sync.aligned.u32"); more || s.is("setmaxnreg.dec.sync.aligned.u32")) {
    return [more, registers = s.operand(0)](Frame& f) {
      const Site site{"setmaxnreg", f.where};
      observe({.site = site});
      set_registers(site, registers.integer(f), more);
    };
  }
  return nullptr;
}

}  // namespace flashladder::cuda::ptx
