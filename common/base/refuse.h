// Error messages. The library links the CUDA runtime alone, so it formats them with a stream.
#pragma once

#include <sstream>
#include <string>

#include <flashladder/attention.h>

namespace flashladder {

template <class... Parts>
std::string sentence(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(sentence(parts...));
}

}  // namespace flashladder
