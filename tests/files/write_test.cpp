// Writing never loses what was there. read_back.py tests what is written.
#include <csignal>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/files/atomic_write.h"
#include "cli/files/replacing.h"
#include "cli/files/tensor_files.h"
#include "support.h"

namespace flashladder::files {
namespace {

using Write = InFolder;

/// The refusal of `work` on a disk that is full after a few bytes of any file.
template <class Work>
std::string refusal_when_full_after(rlim_t bytes, Work work) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full{bytes, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  std::string message = refusal(work);
  setrlimit(RLIMIT_FSIZE, &before);
  return message;
}

TEST_F(Write, ReplacesAFileThroughALinkAndKeepsItsPermissions) {
  constexpr auto kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(put("real.json", "the old contents"), kPrivate);
  fs::create_symlink("real.json", folder / "link.json");
  write_atomically(folder / "link.json", "new");

  EXPECT_EQ(contents_of(folder / "real.json"), "new");
  EXPECT_EQ(fs::status(folder / "real.json").permissions(), kPrivate);
  EXPECT_TRUE(fs::is_symlink(folder / "link.json"));
  EXPECT_EQ(files_in_folder(), 2);
}

TEST_F(Write, WritesIntoAPipe) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  check_writable(folder / "pipe");  // which must not wait for a reader
  const int reader = open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK);
  write_atomically(folder / "pipe", "abc");
  std::string received(3, ' ');
  EXPECT_EQ(read(reader, received.data(), 3), 3);
  EXPECT_EQ(received, "abc");
  close(reader);
}

TEST_F(Write, AddsToStandardOutputWhenThatIsAFile) {
  testing::internal::CaptureStdout();
  std::fputs("table, ", stdout);
  write_atomically("/dev/stdout", "json");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "table, json");
}

TEST_F(Write, AddsToAFileThatTheShellOpened) {
  const int log = open(put("log", "old, ").c_str(), O_WRONLY | O_APPEND);
  write_atomically("/dev/fd/" + std::to_string(log), "new");
  close(log);
  EXPECT_EQ(contents_of(folder / "log"), "old, new");
}

TEST_F(Write, ADashGetsOnlyWhatWasWrittenToItLast) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  {
    const DashIsStdout dash;
    write_atomically("-", "one cell");
    std::fputs("table", stdout);
    write_atomically("-", "two cells");
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "table");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "two cells");
}

TEST_F(Write, AFailureLeavesEveryOutputAsItWas) {
  needs_libzip();
  // In a folder, o.npy fits on the disk and lse.npy does not.
  const Tensor o = Tensor::zeros({1, 1, 100, 1}, DType::fp16);
  const std::vector<float> lse(100);
  const std::vector<fs::path> old = {put("a.npz", ""), put("a.safetensors", ""), put("o.npy", "")};
  for (const fs::path& path : {old[0], old[1], folder, folder / "new"}) {
    EXPECT_TRUE(says(refusal_when_full_after(400, [&] { write_outputs(path, o, lse, {}); }), "cannot be written"));
  }
  for (const fs::path& path : old) EXPECT_EQ(contents_of(path), "");
  EXPECT_EQ(files_in_folder(), 3);
}

TEST_F(Write, AnArchiveThatAnEarlierReleaseWroteIsKnownAsOurs) {
  needs_libzip();
  const fs::path old = put("a.npz", contents_of("tests/files/output_of_48b7cfa.npz"));
  EXPECT_EQ(refusal([&] { check_output_path(old); }), "");
}

#if !FLASHLADDER_HAS_LIBZIP
TEST_F(Write, WithoutLibzipOnlyArchivesAreRefused) {
  EXPECT_TRUE(says(refusal([&] { check_output_path(folder / "a.npz"); }), "a.npz: an .npz file needs libzip"));
  EXPECT_TRUE(says(refusal([] { read_inputs("tests/files/fixtures/stored.npz"); }), "needs libzip"));
  const Inputs inputs = read_inputs(fixture("fp16.safetensors"));
  const std::vector<float> lse(inputs.q.rows());
  for (const char* name : {"a.safetensors", "arrays"}) write_outputs(folder / name, inputs.q, lse, {});
  EXPECT_EQ(files_in_folder(), 2);
}
#endif

TEST_F(Write, ALayerReplacesOnlyALayer) {
  const auto over = [&](const char* name) {
    return refusal([&] { check_destination(put("layer.safetensors", contents_of(fixture(name))), Kind::layer); });
  };
  EXPECT_EQ(over("zip64.npz"), "");
  EXPECT_TRUE(says(over("fp16.safetensors"), "would be lost"));
  EXPECT_TRUE(says(over("pickle.bin"), "would be lost"));
}

TEST_F(Write, ChecksAPathWithoutLeavingATrace) {
  needs_libzip();
  for (const char* name : {"a.npz", "a.SafeTensors", "new", "new.d/", "."}) check_output_path(folder / name);
  EXPECT_EQ(files_in_folder(), 0);

  EXPECT_TRUE(says(refusal([&] { check_output_path(folder / "absent/a.npz"); }), "No such file"));
  EXPECT_TRUE(says(refusal([&] { check_output_path(folder / "a.npy"); }), "must be a .safetensors file"));
  EXPECT_TRUE(says(refusal([&] { check_output_path(put("plain", "")); }), "must be a .safetensors file"));
  EXPECT_TRUE(says(refusal([&] { check_output_path(""); }), "cannot be written"));
  EXPECT_TRUE(says(refusal([&] { check_writable(folder); }), "Is a directory"));
}

}  // namespace
}  // namespace flashladder::files
