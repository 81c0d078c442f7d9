#include "harness/steps/apart.h"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <new>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/refuse.h"
#include "harness/machine.h"

#if FLASHLADDER_HAS_EMULATOR
#include "emulator/findings.h"
#endif

namespace flashladder::steps {
namespace {

struct ChildStatus {
  int finished = 0;
  Text cause, finding;
};

void flush_output() {
  std::cout.flush();
  std::fflush(nullptr);
}

[[noreturn]] void run_as_child(ChildStatus& child_status, unsigned seconds, const std::function<void()>& work) {
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  alarm(seconds);
  const Ending ending = ending_of(work);
  child_status.cause = ending.cause;
  child_status.finding = ending.finding;
  child_status.finished = 1;
  flush_output();
  _exit(0);
}

Ending ending(const char* id, const std::string& text, int signal = 0) { return {Fault(id, text).what(), id, signal}; }

Ending why_it_stopped(int status, unsigned seconds) {
  if (WIFEXITED(status))
    return ending("early exit", sentence("it ended the program with exit(", WEXITSTATUS(status), ")"));
  const int signal = WTERMSIG(status);
  if (signal == SIGABRT)
    return ending("crash", "abort() was called; an assert that has failed prints its line", signal);
  if (signal != SIGALRM) return ending("crash", strsignal(signal), signal);
  return ending("hang", sentence("it has not ended after ", seconds, " s; if it is only slow, raise --timeout"),
                signal);
}

}  // namespace

std::shared_ptr<void> shared_bytes(std::size_t bytes) {
  bytes = std::max<std::size_t>(bytes, 1);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

Ending ending_of(const std::function<void()>& work) try {
  work();
  return {};
#if FLASHLADDER_HAS_EMULATOR
} catch (const emulation::Finding& finding) {
  return {finding.what(), std::string(finding.id)};
#endif
} catch (const Fault& fault) {
  return {fault.what(), fault.id};
} catch (const std::bad_alloc&) {
  return ending("memory", "it asks for more than there is");
} catch (const harness::OutOfMemory& error) {
  return {sentence("memory: ", error.what()), "memory/device"};
} catch (const std::exception& error) {
  const std::string text = error.what();
  return {text, text.find("illegal memory access") != text.npos ? "illegal access" : "error"};  // in CUDA's words
} catch (...) {
  return ending("crash", "it threw an exception");
}

Ending run_apart(unsigned seconds, const std::function<void()>& work) {
  const Shared<ChildStatus> child_status;
  flush_output();  // or both processes would print what is waiting
  const pid_t child = fork();
  if (child == 0) run_as_child(child_status.front(), seconds, work);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) refuse("could not start a process: ", std::strerror(errno));

  if (child_status->finished == 0) return why_it_stopped(status, seconds);
  return {child_status->cause.str(), child_status->finding.str()};
}

void print_no_more() {
  flush_output();
  if (std::freopen("/dev/null", "w", stdout) == nullptr) refuse("could not open /dev/null");
}

}  // namespace flashladder::steps
