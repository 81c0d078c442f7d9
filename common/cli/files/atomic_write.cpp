#include "cli/files/atomic_write.h"

#include <cerrno>
#include <cstdio>
#include <optional>
#include <random>
#include <string>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/refuse.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_writing(const fs::path& path, int error) {
  refuse_file(path, sentence("cannot be written: ", std::generic_category().message(error)));
}

/// Where the links lead, whether or not a file is there yet.
fs::path follow_links(const fs::path& path) {
  constexpr int kMostLinks = 40;
  fs::path target = path;
  std::error_code error;
  for (int links = 0; fs::is_symlink(target, error); ++links) {
    if (links == kMostLinks) refuse_writing(path, ELOOP);
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return target;
}

/// stdout or stderr if the path leads to it. Replacing a file that the shell opened for us would lose what it holds.
std::FILE* own_stream(const fs::path& path) {
  struct stat named{};
  struct stat opened{};
  if (stat(path.c_str(), &named) != 0) return nullptr;
  for (std::FILE* stream : {stdout, stderr}) {
    if (fstat(fileno(stream), &opened) != 0) continue;
    if (opened.st_dev == named.st_dev && opened.st_ino == named.st_ino) return stream;
  }
  return nullptr;
}

std::optional<std::string> dash_contents;  // set while a DashIsStdout exists

bool put(std::FILE* file, std::string_view contents) {
  return (contents.empty() || std::fwrite(contents.data(), contents.size(), 1, file) == 1) && std::fflush(file) == 0;
}

}  // namespace

PendingFile::PendingFile(fs::path path, std::string_view contents)
    : path_(std::move(path)), target_(follow_links(path_)) {
  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (!replaces && (errno != ENOENT || !target_.has_filename())) refuse_writing(path_, errno);
  if (replaces && S_ISDIR(old.st_mode)) refuse_writing(path_, EISDIR);
  if (replaces && !S_ISREG(old.st_mode)) refuse_file(path_, "is not a regular file");
  if (replaces && access(target_.c_str(), W_OK) != 0) refuse_writing(path_, errno);  // which rename() would ignore

  temporary_ = target_.parent_path() / sentence(".flashladder-", getpid(), '-', std::random_device{}());
  std::FILE* file = std::fopen(temporary_.c_str(), "wbx");
  if (file == nullptr) refuse_writing(path_, errno);
  if (replaces) fchmod(fileno(file), old.st_mode & 0777);  // some file systems have no permissions, so it may fail

  int error = put(file, contents) && fsync(fileno(file)) == 0 ? 0 : errno;
  if (std::fclose(file) != 0 && error == 0) error = errno;
  if (error != 0) {
    unlink(temporary_.c_str());
    refuse_writing(path_, error);
  }
}

PendingFile::~PendingFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void PendingFile::commit() {
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) refuse_writing(path_, errno);
  temporary_.clear();
}

DashIsStdout::DashIsStdout() : real_stdout_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  std::fflush(stdout);
  if (real_stdout_ < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) refuse_writing("standard output", errno);
  dash_contents.emplace();
}

DashIsStdout::~DashIsStdout() {
  std::fflush(stdout);
  dup2(real_stdout_, STDOUT_FILENO);
  close(real_stdout_);
  put(stdout, dash_contents.value_or(""));  // a failure shows in ferror(stdout)
  dash_contents.reset();
}

bool is_stream(const fs::path& path) {
  std::error_code error;
  return own_stream(path) != nullptr || fs::is_other(path, error) ||
         (fs::exists(path, error) && fs::equivalent(path.parent_path(), "/dev/fd", error));
}

void check_writable(const fs::path& path) {
  if ((path == "-" && dash_contents) || is_stream(path)) return;
  const PendingFile trial(path, "");
}

void write_atomically(const fs::path& path, std::string_view contents) {
  if (path == "-" && dash_contents) {
    dash_contents = contents;
  } else if (std::FILE* stream = own_stream(path)) {
    if (!put(stream, contents) && errno != EPIPE) refuse_writing(path, errno);  // EPIPE: head, say, has read enough
  } else if (is_stream(path)) {
    std::FILE* file = std::fopen(path.c_str(), "ab");
    if (file == nullptr) refuse_writing(path, errno);
    const int error = put(file, contents) ? 0 : errno;
    std::fclose(file);
    if (error != 0) refuse_writing(path, error);
  } else {
    PendingFile(path, contents).commit();
  }
}

}  // namespace flashladder::files
