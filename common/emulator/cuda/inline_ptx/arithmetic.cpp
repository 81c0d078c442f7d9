// The instructions that work on one thread's registers.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "emulator/cuda/inline_ptx/statement.h"
#include "emulator/cuda/program.h"
#include "emulator/observer.h"
#include "ptx/math.cuh"

namespace flashladder::cuda::ptx {
namespace {

using emulation::kNaN, std::int64_t, std::uint64_t;

float flush(float x) { return std::abs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x; }

/// mov also packs a list into a register, and unpacks one.
Step move(Statement& s) {
  const int bits = 8 * s.take_type().bytes();
  const Operand &to = s.operand(0), &from = s.operand(1);
  if (to.size() != from.size() && (bits > 64 || std::min(to.size(), from.size()) > 1)) s.lack();
  const Type part{.bits = bits / std::max(to.size(), from.size())};
  return [=](Frame& f) {
    uint64_t whole = from(f);
    if (from.size() > to.size()) {
      whole = 0;
      for (int i = 0; i < from.size(); ++i) whole |= part.extend(from(f, i)) << i * part.bits;
    }
    for (int i = 0; i < to.size(); ++i)
      to(f, i) = i > 0 && to.size() == from.size() ? from(f, i) : whole >> i * part.bits;
  };
}

Step compare(Statement& s) {
  constexpr int kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;
  static const std::map<std::string_view, int> kTrueIf = {
      {"lt", kLess},  {"le", kLess | kEqual},   {"gt", kGreater}, {"ge", kGreater | kEqual},
      {"lo", kLess},  {"ls", kLess | kEqual},   {"hi", kGreater}, {"hs", kGreater | kEqual},
      {"eq", kEqual}, {"ne", kLess | kGreater}, {"neu", ~kEqual}, {"nan", kUnordered}};
  const auto test = std::ranges::find_if(kTrueIf, [&](const auto& row) { return s.take(row.first); });
  const Type type = s.take_type();
  if (test == kTrueIf.end() || type.count > 1) s.lack();
  return [type, outcomes = test->second, p = s.operand(0), a = s.operand(1), b = s.operand(2)](Frame& f) {
    const auto order = [](auto x, auto y) { return x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered; };
    const uint64_t x = type.extend(a(f)), y = type.extend(b(f));
    const int outcome = type.is_float()                  ? order(type.widen(x), type.widen(y))
                        : type.format == Format::integer ? order(int64_t(x), int64_t(y))
                                                         : order(x, y);
    for (int i = 0; i < p.size(); ++i) p(f, i) = ((outcome & outcomes) != 0) == (i == 0) ? 1 : 0;
  };
}

uint64_t saturate(Type type, int64_t x) {
  const int64_t most =
      static_cast<int64_t>(~uint64_t{0} >> std::max(64 - type.bits + (type.format == Format::integer ? 1 : 0), 1));
  return std::clamp(x, type.format == Format::integer ? -most - 1 : 0, most);
}

/// cvt.pack.sat: two integers become the lowest fields, and the old ones move up.
Step pack_integers(Statement& s) {
  const Type to = s.take_type();
  if (!s.take("sat") || !s.take("s32")) s.lack();
  const bool keeps = s.take("b32");
  return [to, keeps, d = s.operand(0), a = s.operand(1), b = s.operand(2), c = s.operand(keeps ? 3 : 2)](Frame& f) {
    const auto field = [&](const Operand& x) { return Type{.bits = to.bits}.extend(saturate(to, x.integer(f))); };
    d(f) = ((keeps ? c(f) << to.bits : 0) | field(a)) << to.bits | field(b);
  };
}

Step convert(Statement& s) {
  const Type to = s.take_type(), from = s.take_type();
  const std::string_view rounding = s.take_one({"rn", "rna", "rz", "rni", "rzi", "rmi", "rpi"});
  const bool ftz = s.take("ftz"), relu = s.take("relu"), sat = s.take("sat"), finite = s.take("satfinite");
  const Operand &d = s.operand(0), &high = s.operand(1), &low = s.operand(to.count > from.count ? 2 : 1);
  if (!to.is_float() && !from.is_float()) {
    return [=](Frame& f) { d(f) = to.extend(sat ? saturate(to, int64_t(from.extend(low(f)))) : from.extend(low(f))); };
  }
  if ((finite && to.bits != 8) || (!from.is_float() && rounding != "rn")) s.lack();
  using Round = float (*)(float);
  const Round round = rounding == "rni"   ? Round(std::nearbyint)
                      : rounding == "rzi" ? Round(std::trunc)
                      : rounding == "rmi" ? Round(std::floor)
                      : rounding == "rpi" ? Round(std::ceil)
                                          : nullptr;
  const bool towards_zero = rounding == "rz", ties_away = rounding == "rna";

  const auto one = [=](uint64_t value, int i) -> uint64_t {
    float x = from.is_float()                  ? from.widen(value, i)
              : from.format == Format::integer ? static_cast<float>(int64_t(from.extend(value)))
                                               : static_cast<float>(from.extend(value));
    if (ftz) x = flush(x);
    if (round != nullptr) x = round(x);
    if (!to.is_float()) return std::isnan(x) ? 0 : saturate(to, static_cast<int64_t>(std::clamp(x, -0x1p62F, 0x1p62F)));
    if (relu && x <= 0) x = 0;
    if (sat) x = x > 0 ? std::min(x, 1.0F) : 0;
    if (ties_away && std::isfinite(x)) return (std::bit_cast<std::uint32_t>(x) + 0x1000) & ~0x1FFFU;
    const uint64_t nearest = to.narrow(x);
    const bool too_large = towards_zero && std::abs(to.widen(nearest)) > std::abs(x);
    return nearest - (!too_large ? 0 : to.format == Format::tf32 ? 0x2000 : 1);
  };
  return [=](Frame& f) { d(f) = one(low(f), 0) | (to.count > 1 ? one(high(f), from.count - 1) << to.bits : 0); };
}

/// Of −0 and +0, +0 is the larger.
float larger(float a, float b) { return a == b && std::signbit(a) ? b : emulator::fmaxf(a, b); }

Step on_floats(Statement& s, std::string_view name, Type type) {
  using Function = float (*)(float, float, float);
  static const std::map<std::string_view, std::pair<std::size_t, Function>> kFunctions = {
      {"add", {2, [](float a, float b, float) { return a + b; }}},
      {"sub", {2, [](float a, float b, float) { return a - b; }}},
      {"mul", {2, [](float a, float b, float) { return a * b; }}},
      {"div", {2, [](float a, float b, float) { return a / b; }}},
      {"fma", {3, [](float a, float b, float c) { return std::fma(a, b, c); }}},
      {"mad", {3, [](float a, float b, float c) { return std::fma(a, b, c); }}},
      {"max", {2, [](float a, float b, float) { return larger(a, b); }}},
      {"min", {2, [](float a, float b, float) { return -larger(-a, -b); }}},
      {"neg", {1, [](float a, float, float) { return -a; }}},
      {"abs", {1, [](float a, float, float) { return std::abs(a); }}},
      {"rcp", {1, [](float a, float, float) { return 1 / a; }}},
      {"sqrt", {1, [](float a, float, float) { return std::sqrt(a); }}},
      {"rsqrt", {1, [](float a, float, float) { return 1 / std::sqrt(a); }}},
      {"ex2", {1, [](float a, float, float) { return std::exp2(a); }}},
      {"lg2", {1, [](float a, float, float) { return std::log2(a); }}},
      {"tanh", {1, [](float a, float, float) { return std::tanh(a); }}}};
  const auto found = kFunctions.find(name);
  if (found == kFunctions.end() || s.operands.size() != found->second.first + 1) s.lack();
  s.take_one({"rn", "approx", "full"});
  const bool ftz = s.take("ftz"), keeps_nan = s.take("NaN"), is_exponential = name == "ex2";
  if (ftz && type.format == Format::f16) s.lack();

  return [=, function = found->second.second, operands = s.operands](Frame& f) {
    uint64_t result = 0;
    for (int i = 0; i < type.count; ++i) {
      float x[3] = {};
      for (std::size_t j = 1; j < operands.size(); ++j) x[j - 1] = type.widen(operands[j](f), i);
      if (ftz) std::ranges::transform(x, x, flush);
      if (is_exponential && i == 0) note_exponential(x[0], "ex2", f.where);
      const float y = keeps_nan && std::isunordered(x[0], x[1]) ? kNaN : function(x[0], x[1], x[2]);
      result |= type.narrow(ftz ? flush(y) : y) << i * type.bits;
    }
    operands[0](f) = result;
  };
}

Step on_integers(Statement& s, std::string_view name, Type type) {
  using Wide = __int128_t;  // holds every signed and unsigned operand
  using Function = Wide (*)(Wide, Wide, Wide);
  static const std::map<std::string_view, std::pair<std::size_t, Function>> kFunctions = {
      {"add", {2, [](Wide a, Wide b, Wide) { return a + b; }}},
      {"sub", {2, [](Wide a, Wide b, Wide) { return a - b; }}},
      {"mul", {2, [](Wide a, Wide b, Wide) { return Wide(__uint128_t(a) * b); }}},
      {"mad", {3, [](Wide a, Wide b, Wide c) { return Wide(__uint128_t(a) * b + c); }}},
      {"div", {2, [](Wide a, Wide b, Wide) { return b != 0 ? a / b : -1; }}},
      {"rem", {2, [](Wide a, Wide b, Wide) { return b != 0 ? a % b : -1; }}},
      {"max", {2, [](Wide a, Wide b, Wide) { return std::max(a, b); }}},
      {"min", {2, [](Wide a, Wide b, Wide) { return std::min(a, b); }}},
      {"neg", {1, [](Wide a, Wide, Wide) { return -a; }}},
      {"abs", {1, [](Wide a, Wide, Wide) { return std::max(a, -a); }}},
      {"and", {2, [](Wide a, Wide b, Wide) { return a & b; }}},
      {"or", {2, [](Wide a, Wide b, Wide) { return a | b; }}},
      {"xor", {2, [](Wide a, Wide b, Wide) { return a ^ b; }}},
      {"not", {1, [](Wide a, Wide, Wide) { return ~a; }}},
      {"shl", {2, [](Wide a, Wide b, Wide) { return a << std::min<std::uint32_t>(b, 64); }}},
      {"shr", {2, [](Wide a, Wide b, Wide) { return a >> std::min<std::uint32_t>(b, 64); }}},
      {"popc", {1, [](Wide a, Wide, Wide) { return Wide{std::popcount(uint64_t(a))}; }}}};
  const auto found = kFunctions.find(name);
  if (found == kFunctions.end() || s.operands.size() != found->second.first + 1) s.lack();
  const std::string_view part = name == "mul" ? s.take_one({"lo", "hi", "wide"}) : s.take_one({"lo", "wide"});
  const Type result{type.format, part == "wide" ? 2 * type.bits : type.bits};

  return [=, shift = part == "hi" ? type.bits : 0, function = found->second.second, operands = s.operands](Frame& f) {
    Wide x[3] = {};
    for (std::size_t j = 1; j < operands.size(); ++j) {
      const uint64_t value = (j == 3 ? result : type).extend(operands[j].negated ? ~operands[j](f) : operands[j](f));
      x[j - 1] = type.format == Format::integer ? Wide{int64_t(value)} : Wide{value};
    }
    operands[0](f) = result.extend(static_cast<uint64_t>(function(x[0], x[1], x[2]) >> shift));
  };
}

}  // namespace

uint64_t Type::extend(uint64_t value) const {
  const int unused = std::max(64 - bits * count, 0);
  return format == Format::integer ? int64_t(value << unused) >> unused : value << unused >> unused;
}

float Type::widen(uint64_t value, int i) const {
  const auto field = static_cast<std::uint32_t>(value >> i * bits);
  switch (format) {
    case Format::f16: return half_to_float(field);
    case Format::bf16: return std::bit_cast<float>(field << 16);
    case Format::e4m3:
    case Format::e5m2: return fp8_to_float(field, format == Format::e5m2);
    default: return std::bit_cast<float>(field);
  }
}

uint64_t Type::narrow(float x) const {
  const auto single = std::bit_cast<std::uint32_t>(std::isnan(x) ? kNaN : x);
  switch (format) {
    case Format::f16: return float_to_half(x);
    case Format::bf16: return float_to_bfloat16(x);
    case Format::e4m3:
    case Format::e5m2: return float_to_fp8(x, format == Format::e5m2, true);
    case Format::tf32: return (std::isnan(x) ? single >> 13 : emulation::round_off(single, 13)) << 13;
    default: return single;
  }
}

Step decode_arithmetic(Statement& s) {
  if (s.is("mov")) return move(s);
  if (s.is("setp")) return compare(s);
  if (s.is("cvt.pack")) return pack_integers(s);
  if (s.is("cvt")) return convert(s);
  if (s.is("selp")) {
    s.take_type();
    return [d = s.operand(0), a = s.operand(1), b = s.operand(2), p = s.operand(3)](Frame& f) {
      d(f) = p.is_true(f) ? a(f) : b(f);
    };
  }
  if (s.is("prmt.b32")) {
    return [d = s.operand(0), a = s.operand(1), b = s.operand(2), c = s.operand(3)](Frame& f) {
      std::uint32_t bytes = emulation::prmt(a(f), b(f), c(f));
      for (int i = 0; i < 4; ++i) {  // a selector's top bit spreads the byte's sign
        if ((c(f) >> 4 * i & 8) != 0)
          bytes = (bytes >> 8 * i & 0x80) != 0 ? bytes | 0xFFU << 8 * i : bytes & ~(0xFFU << 8 * i);
      }
      d(f) = bytes;
    };
  }
  if (s.is("lop3.b32")) {
    return [d = s.operand(0), a = s.operand(1), b = s.operand(2), c = s.operand(3), table = s.operand(4)](Frame& f) {
      uint64_t bits = 0;
      for (int i = 0; i < 32; ++i)
        bits |= (table(f) >> ((a(f) >> i & 1) * 4 + (b(f) >> i & 1) * 2 + (c(f) >> i & 1)) & 1) << i;
      d(f) = bits;
    };
  }
  const std::string name = s.opcode.substr(0, s.opcode.find('.'));
  if (!s.is(name)) s.lack();
  const Type type = s.take_type();
  return type.is_float() ? on_floats(s, name, type) : on_integers(s, name, type);
}

}  // namespace flashladder::cuda::ptx
