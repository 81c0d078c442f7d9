// A stack to run on. Each thread of a block has one, and they take turns on one host thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include <boost/context/detail/fcontext.hpp>
#include <boost/context/stack_context.hpp>

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1  // g++'s name for what clang asks another way
#endif
#endif

namespace flashladder::emulation {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kAddressSanitizer = true;
#else
constexpr bool kAddressSanitizer = false;
#endif

/// This uses the layer below boost::context::fiber, which switches stacks where AddressSanitizer cannot be told.
/// A fiber is never unwound: restart() forgets what it was doing, so it must not own anything while it is suspended.
class Fiber {
 public:
  /// Until it is restarted, a fiber stands for whichever stack switches away from it.
  Fiber() = default;
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Makes the next switch to this fiber call `entry`, which must not return. Fibers that take turns should differ
  /// in `colour`, which keeps the tops of their stacks out of each other's cache sets.
  void restart(void (*entry)(), int colour);

  [[nodiscard]] bool stack_holds(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(bottom_) < size_;
  }

  /// Suspends this fiber, which must be the running one, until another switches to it.
  [[gnu::always_inline]] void switch_to(Fiber& next) {
    successor_ = &next;
    if constexpr (kAddressSanitizer) announce_switch();
    arrive(boost::context::detail::jump_fcontext(next.context_, this));
  }

 private:
  void arrive(boost::context::detail::transfer_t from) {
    Fiber& previous = *static_cast<Fiber*>(from.data);
    previous.context_ = from.fctx;
    if constexpr (kAddressSanitizer) confirm_switch(previous);
  }

  static void start(boost::context::detail::transfer_t from);
  void announce_switch();
  void confirm_switch(Fiber& previous);

  boost::context::detail::fcontext_t context_ = nullptr;
  boost::context::stack_context stack_;
  void (*entry_)() = nullptr;
  Fiber* successor_ = nullptr;

  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
  void* fake_stack_ = nullptr;  // AddressSanitizer's
};

}  // namespace flashladder::emulation
