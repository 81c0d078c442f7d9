// What the emulator's CUDA headers cannot say in PTX: exponentials that are counted, conversions for the host too,
// wmma.
#include <bit>

#include "emulator/cuda/program.h"
#include "emulator/observer.h"
#include "emulator/tensor_core.h"

namespace flashladder::cuda {
namespace {

using emulation::Action, emulation::observe, emulation::Site, emulation::this_block;

/// Two mma_m16n8k16 side by side, made as one product so that an observer sees the whole of it.
template <class T>
void wmma(float (&d)[8], const std::uint32_t (&a)[4], const std::uint32_t (&b)[4], Site site) {
  observe({.action = Action::mma, .site = site});
  struct {
    FragmentA<T> a;
    std::array<T, 8> b;
    float* d;
  } mine{std::bit_cast<FragmentA<T>>(a), std::bit_cast<std::array<T, 8>>(b), d};

  emulation::warp_wide(site, mine, [](auto lanes) {
    emulation::Matrix<T, 16, 16> whole_a, whole_b;
    std::array<float, 256> sums;
    const auto index = [](int lane, int i) { return emulation::accumulator_index(lane, i % 4, 16) + i / 4 * 8; };
    for (int lane = 0; lane < emulation::kLanes; ++lane) {
      place_a(whole_a, lane, lanes[lane].a);
      for (int i = 0; i < 8; ++i) {
        whole_b(lane % 4 * 2 + i % 2 + i / 2 % 2 * 8, lane / 4 + i / 4 * 8) = lanes[lane].b[i];
        sums[index(lane, i)] = lanes[lane].d[i];
      }
    }
    emulation::multiply_accumulate(widen(whole_a).elements.data(), widen(whole_b).elements.data(), sums.data(), 16, 16);
    for (int lane = 0; lane < emulation::kLanes; ++lane) {
      for (int i = 0; i < 8; ++i) lanes[lane].d[i] = sums[index(lane, i)];
    }
    this_block().counts.mmas += this_block().sm < 80 ? 4 : 2;
    this_block().counts.mma_flops += std::int64_t{2} * 16 * 16 * 16;
  });
}

}  // namespace

void note_exponential(float x, const char* name, Where where) {
  if (emulation::running_thread == nullptr) return;
  observe({.action = Action::exp, .site = {name, where}, .bytes = sizeof(x), .value = &x});
  ++this_block().counts.exp2s;
  if (emulation::this_warp().wgmmas.in_flight()) ++this_block().counts.overlapped_exp2s;
}

// rewrite.cpp renames expf and exp2f to these.
extern "C" [[gnu::visibility("default")]] float flashladder_expf(float x) {
  note_exponential(x, "expf", CALLER);
  return std::exp(x);
}

extern "C" [[gnu::visibility("default")]] float flashladder_exp2f(float x) {
  note_exponential(x, "exp2f", CALLER);
  return std::exp2(x);
}

float half_to_float(std::uint16_t bits) { return emulation::kHalfValues[bits]; }
std::uint16_t float_to_half(float x) { return emulation::narrow<Half>(x); }
std::uint16_t float_to_bfloat16(float x) { return emulation::narrow<BFloat16>(x); }

/// An e5m2 is the upper byte of a half.
float fp8_to_float(std::uint8_t bits, bool is_e5m2) {
  return is_e5m2 ? half_to_float(bits << 8) : emulation::kE4M3Values[bits];
}

std::uint8_t float_to_fp8(float x, bool is_e5m2, bool saturates) {
  const int sign = std::signbit(x) ? 0x80 : 0;
  const float size = std::abs(x);
  if (std::isnan(x)) return 0x7F;
  if (!is_e5m2) return saturates || size <= 464 ? emulation::narrow<E4M3>(x) : 0x7F;
  if (size >= 61'440) return sign | (saturates ? 0x7B : 0x7C);
  if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p16F);
  return sign | emulation::round_off(std::bit_cast<std::uint32_t>(size) - emulation::kHalfToFloatBias, 21);
}

void wmma_m16n16k16(float (&d)[8], const std::uint32_t (&a)[4], const std::uint32_t (&b)[4], bool in_bfloat16) {
  const Site site{"wmma::mma_sync", CALLER};
  if (in_bfloat16) emulation::require_sm(80, site);
  (in_bfloat16 ? wmma<BFloat16> : wmma<Half>)(d, a, b, site);
}

}  // namespace flashladder::cuda
