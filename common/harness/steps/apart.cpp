#include "harness/steps/apart.h"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <memory>
#include <new>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/refuse.h"
#include "harness/machine.h"

namespace flashladder::steps {
namespace {

struct alignas(std::max_align_t) ChildStatus {
  bool finished = false, out_of_memory = false;
  Text error;
};

void flush_output() {
  std::cout.flush();
  std::fflush(nullptr);
}

[[noreturn]] void run_as_child(ChildStatus& child_status, unsigned seconds, const std::function<void()>& work) {
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  alarm(seconds);
  try {
    work();
  } catch (const std::exception& error) {
    child_status.error = error.what();
    child_status.out_of_memory = dynamic_cast<const harness::OutOfMemory*>(&error) != nullptr;
  } catch (...) {
    child_status.error = "it threw an exception";
  }
  child_status.finished = true;
  flush_output();
  _exit(0);
}

std::string why_it_stopped(int status, unsigned seconds) {
  if (WIFEXITED(status)) return sentence("it ended the program with exit(", WEXITSTATUS(status), ")");
  if (WTERMSIG(status) == SIGABRT) return "it crashed with abort(); if an assert has failed, its line is above";
  if (WTERMSIG(status) != SIGALRM) return sentence("it crashed: ", strsignal(WTERMSIG(status)));
  return sentence("it has not ended after ", seconds, " s; if it is only slow, raise --timeout");
}

}  // namespace

Ending run_apart_on_bytes(std::span<std::byte> results, unsigned seconds, const std::function<void(void*)>& work) {
  const std::size_t bytes = sizeof(ChildStatus) + results.size();
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const auto unmap = [bytes](void* mapped) { munmap(mapped, bytes); };
  const std::unique_ptr<ChildStatus, decltype(unmap)> child_status(new (memory) ChildStatus, unmap);
  void* const copy = std::memcpy(static_cast<std::byte*>(memory) + sizeof(ChildStatus), results.data(), results.size());

  flush_output();  // or both processes would print what is waiting
  const pid_t child = fork();
  if (child == 0) run_as_child(*child_status, seconds, [&] { work(copy); });
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) refuse("could not start a process: ", std::strerror(errno));

  std::memcpy(results.data(), copy, results.size());
  if (!child_status->finished) return {why_it_stopped(status, seconds)};
  return {child_status->error.str(), child_status->out_of_memory};
}

}  // namespace flashladder::steps
