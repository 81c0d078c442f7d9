// What the tests of the tensor files share. They run in the repository's root.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include <flashladder/attention.h>
#include <gtest/gtest.h>

namespace flashladder::files {

namespace fs = std::filesystem;

/// Ends the test as skipped in a build without libzip.
inline void needs_libzip() {
#if !FLASHLADDER_HAS_LIBZIP
  [] { GTEST_SKIP() << "this build has no libzip"; }();
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
#endif
}

inline fs::path fixture(const std::string& name) {
  if (name.ends_with(".npz") || name == "torch_save.bin") needs_libzip();
  return fs::path("tests/files/fixtures") / name;
}

inline std::string contents_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file) << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

/// The message of the Error that `work` throws, or "" if it throws none.
template <class Work>
std::string refusal(Work work) {
  try {
    work();
    return "";
  } catch (const Error& error) {
    std::string message = error.what();
    EXPECT_EQ(message.find('\n'), std::string::npos) << message;
    return message;
  }
}

inline testing::AssertionResult says(const std::string& message, const std::string& part) {
  if (message.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << message << "\" lacks \"" << part << '"';
}

/// A test with an empty folder of its own.
class InFolder : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "flashladder-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }

  void TearDown() override { fs::remove_all(folder); }

  fs::path put(const std::string& name, const std::string& contents) {
    fs::remove(folder / name);  // truncating it would make ext4 wait for the disk
    std::ofstream(folder / name, std::ios::binary) << contents;
    return folder / name;
  }

  [[nodiscard]] int files_in_folder() const { return std::distance(fs::directory_iterator(folder), {}); }

  fs::path folder;
};

}  // namespace flashladder::files
