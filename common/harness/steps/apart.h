// Runs a user's code in a process of its own, where it may crash or hang.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace flashladder::steps {

/// A string that can be copied from one process to another. A longer one is cut.
class Text {
 public:
  Text& operator=(std::string_view text) {
    size_ = text.copy(letters_.data(), letters_.size());
    return *this;
  }
  [[nodiscard]] std::string str() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 4096> letters_{};
  std::size_t size_ = 0;
};

/// How the work ended. `cause` is empty if it returned.
struct Ending {
  std::string cause;
  bool out_of_memory = false;
};

/// `work` gets a copy of `results`. What it writes there comes back, even if it then crashes.
/// A process that has used CUDA cannot hand it on, so the caller must not have.
Ending run_apart_on_bytes(std::span<std::byte> results, unsigned seconds, const std::function<void(void*)>& work);

template <class Result, class Work>
Ending run_apart(std::span<Result> results, unsigned seconds, Work work) {
  static_assert(std::is_trivially_copyable_v<Result>);
  return run_apart_on_bytes(std::as_writable_bytes(results), seconds,
                            [&](void* copy) { work(static_cast<Result*>(copy)); });
}

}  // namespace flashladder::steps
