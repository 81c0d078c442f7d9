// Runs a user's code in a process of its own, where it may crash or hang.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <flashladder/attention.h>

namespace flashladder::steps {

/// A string that can pass from one process to another. A longer one is cut.
class Text {
 public:
  Text& operator=(std::string_view text) {
    size_ = text.copy(letters_.data(), letters_.size());
    return *this;
  }
  [[nodiscard]] std::string str() const { return {letters_.data(), std::min(size_, letters_.size())}; }

 private:
  std::array<char, 4096> letters_{};
  std::size_t size_ = 0;
};

std::shared_ptr<void> shared_bytes(std::size_t bytes);

/// Values that run_apart()'s process can write, even if it then crashes. The user's code can write them too.
template <class T>
class Shared : public std::span<T> {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit Shared(std::size_t count = 1) : memory_(shared_bytes(count * sizeof(T))) {
    std::span<T>::operator=({static_cast<T*>(memory_.get()), count});
    std::uninitialized_value_construct(this->begin(), this->end());
  }
  T* operator->() const { return this->data(); }

 private:
  std::shared_ptr<void> memory_;
};

/// An error of the user's code that has an id, as the emulator's findings have.
struct Fault : Error {
  Fault(const char* name, const std::string& text) : Error(std::string(name) + ": " + text), id(name) {}
  const char* id;
};

struct Ending {
  std::string cause;    ///< empty if the work has returned
  std::string finding;  ///< the id of the cause, such as "race/no-barrier", "crash" or "hang"
  int signal = 0;       ///< that ended the process
};

/// Does the work in this process, and says what it has thrown.
Ending ending_of(const std::function<void()>& work);

/// 0 seconds mean no limit. A process that has used CUDA cannot hand it on, so the caller must not have.
Ending run_apart(unsigned seconds, const std::function<void()>& work);

/// For the work of run_apart(): what it prints from now on is lost.
void print_no_more();

}  // namespace flashladder::steps
