// The settings of each host thread, and the card that they describe.
#include <array>
#include <string>

#include "base/device.h"
#include "base/refuse.h"
#include "emulator/count_keys.h"
#include "emulator/emulator.h"

namespace flashladder::emulation {
namespace {

// So few that a persistent kernel has to loop even on a small problem.
constexpr int kMultiprocessors = 4;

thread_local Settings current_settings;

Device card(int sm) { return {sentence("the emulator as sm_", sm), sm, kMultiprocessors, shared_bytes_of(sm)}; }

const Device& find_card(int sm) {
  static const std::array cards = {card(75), card(80), card(86), card(87), card(89), card(90), card(100), card(120)};
  std::string choices;
  for (const Device& known : cards) {
    if (known.sm == sm) return known;
    choices += sentence(choices.empty() ? "sm_" : ", sm_", known.sm);
  }
  refuse("the emulator cannot pose as sm_", sm, "; it knows ", choices);
}

}  // namespace

Counts& Counts::operator+=(const Counts& other) {
  for (const CountKey& count : kCountKeys) this->*count.member += other.*count.member;
  return *this;
}

Scope::Scope(const Settings& settings) : outer_(current_settings) {
  find_card(settings.sm);
  current_settings = settings;
}

Scope::~Scope() { current_settings = outer_; }

const Settings& settings() { return current_settings; }

}  // namespace flashladder::emulation

namespace flashladder::inline emulator {

const Device& current_device() { return emulation::find_card(emulation::settings().sm); }

}  // namespace flashladder::inline emulator
