// Writing a file so that a failure leaves what was there before.
#pragma once

#include <filesystem>
#include <string_view>

namespace flashladder::files {

/// A temporary file beside `path` that takes its place on commit(), and is removed otherwise.
/// It keeps the permissions of the file that it replaces, and a symbolic link keeps pointing to it.
class PendingFile {
 public:
  PendingFile(std::filesystem::path path, std::string_view contents);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void commit();

 private:
  std::filesystem::path path_, target_, temporary_;
};

/// While one of these exists, the path "-" means standard output, and all else that is printed there goes to stderr.
/// Its destructor prints what was last written to "-", so a command that rewrites its results prints them once.
class DashIsStdout {
 public:
  DashIsStdout();
  DashIsStdout(const DashIsStdout&) = delete;
  DashIsStdout& operator=(const DashIsStdout&) = delete;
  ~DashIsStdout();

 private:
  int real_stdout_;
};

/// Throws the Error that write_atomically() would for a missing folder, say, so that a command can fail early.
void check_writable(const std::filesystem::path& path);

/// A pipe, a device, or a file that the shell opened, such as /dev/stdout. It cannot be replaced, only added to.
bool is_stream(const std::filesystem::path& path);

/// Commits a PendingFile, or adds to a stream.
void write_atomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace flashladder::files
