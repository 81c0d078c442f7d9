// Whatever is done to a file, reading it gives tensors or an Error of one line, in memory that its size justifies.
#include <algorithm>
#include <new>
#include <random>

#include "cli/files/npy.h"
#include "cli/files/tensor_files.h"
#include "harness/bytes.h"
#include "support.h"

namespace {
std::size_t allocated_bytes = 0;  // in all, freed or not
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  allocated_bytes += std::min(bytes, std::size_t{1} << 40);
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace flashladder::files {
namespace {

constexpr std::size_t kAllowance = 256 << 10;  // for files of 2 KiB; a stream's buffer alone is 8 KiB

class Damage : public InFolder {
 protected:
  /// Reads the bytes as a file, or as the q of a folder whose k and v are sound.
  std::string verdict(const std::string& name, const std::string& bytes) {
    const bool in_folder = name.ends_with(".npy");
    const fs::path file = put(in_folder ? "q.npy" : name, bytes);
    for (const char* sound : {"key.npy", "v.npy"}) {
      if (in_folder) fs::copy_file(fixture("folder") / sound, folder / sound, fs::copy_options::skip_existing);
    }

    allocated_bytes = 0;
    std::string message = refusal([&] { last = read_inputs(in_folder ? folder : file); });
    EXPECT_GT(allocated_bytes, 0);
    EXPECT_LT(allocated_bytes, kAllowance) << message;
    return message;
  }

  Inputs last;
};

const std::vector<std::string> kSound = {"fp16.safetensors", "stored.npz",           "compressed.npz",
                                         "zip64.npz",        "zip64_compressed.npz", "folder/Q.npy"};

std::string replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

TEST_F(Damage, EveryTruncationIsRefused) {
  for (const std::string& name : kSound) {
    const std::string bytes = contents_of(fixture(name));
    ASSERT_EQ(verdict(name, bytes), "");
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_TRUE(says(verdict(name, bytes.substr(0, size)), size < 8 ? ": " : "truncated")) << name << ' ' << size;
    }
  }
}

TEST_F(Damage, SeededCorruptionIsRefusedOrGivesWholeTensors) {
  const std::vector<std::string> patches = {std::string(8, '\xFF'),
                                            std::string(8, '\0'),
                                            "\xFF\xFF\xFF\x7F",
                                            "\n",
                                            "-",
                                            "9999999999999999999",
                                            "1e9",
                                            "[[[[[[[[[[",
                                            "\"",
                                            "'",
                                            "0",
                                            "4",
                                            ","};
  std::mt19937 random(1);
  for (const std::string& name : kSound) {
    const std::string bytes = contents_of(fixture(name));
    ASSERT_EQ(verdict(name, bytes), "");
    const Inputs sound = last;

    for (int trial = 0; trial < 1500 && !HasFailure(); ++trial) {
      SCOPED_TRACE(name + ", trial " + std::to_string(trial));
      std::string damaged = bytes;
      for (int edit = 0; edit <= trial % 3; ++edit) {
        const std::string patch = random() % 2 == 0 ? patches[random() % patches.size()] : number_bytes(random(), 1);
        damaged.replace(random() % bytes.size(), patch.size(), patch);
      }
      if (!verdict(name, damaged).empty()) continue;

      for (const Tensor* tensor : {&last.q, &last.k, &last.v}) {
        const Shape& shape = tensor->shape;
        EXPECT_EQ(std::ssize(tensor->bits), shape.batch * shape.heads * shape.seq * shape.dim);
        EXPECT_FALSE(tensor->find_non_finite());
      }
      if (name.ends_with(".npz")) {  // which has checksums
        EXPECT_TRUE(last.q.bits == sound.q.bits && last.k.bits == sound.k.bits && last.v.bits == sound.v.bits);
      }
    }
  }
}

TEST_F(Damage, AHeaderThatClaimsMoreThanTheFileHoldsIsRefused) {
  // The last two are 96 elements modulo 2^64, and more than 63 bits.
  for (const std::string shape : {"1000,1000,100,8", "2305843009213693964,1,1,8", "18446744073709551615,1,1,8"}) {
    const std::string npy = "{'descr': '<f2', 'fortran_order': False, 'shape': (" + shape + ")}";
    const std::string json = R"({"k": {"dtype": "F16", "data_offsets": [0, 0], "shape": [0]},
                                 "v": {"dtype": "F16", "data_offsets": [0, 0], "shape": [0]},
                                 "q": {"dtype": "F16", "data_offsets": [0, 192], "shape": [)" +
                             shape + "]}}";
    const std::string data(192, '\0');
    EXPECT_TRUE(says(verdict("q.npy", std::string(kNpyMagic) + '\1' + '\0' + number_bytes(npy.size(), 2) + npy + data),
                     "damaged"));
    EXPECT_TRUE(says(verdict("a.safetensors", number_bytes(json.size(), 8) + json + data), "damaged"));
  }
  EXPECT_TRUE(says(verdict("a.safetensors", number_bytes(1 << 26, 8) + "{}"), "claims 67108864 bytes"));
  EXPECT_TRUE(says(verdict("a.safetensors", number_bytes(50'000, 8) + std::string(50'000, '[')), "nested too deeply"));

  // The directory says that q inflates to a terabyte.
  std::string archive = contents_of(fixture("zip64_compressed.npz"));
  const std::size_t name = archive.find("q.npy", archive.find("PK\1\2"));  // then come a tag, a length and the size
  archive.replace(name + 5 + 4, 8, number_bytes(std::uint64_t{1} << 40, 8));
  EXPECT_TRUE(says(verdict("a.npz", archive), "does not yield the size it claims"));
}

TEST_F(Damage, SafetensorsMustCoverTheirFileExactly) {
  const std::string sound = contents_of(fixture("bf16.safetensors"));
  EXPECT_TRUE(says(verdict("a.safetensors", sound + "\n"), "the 1 bytes from byte"));
  EXPECT_TRUE(
      says(verdict("a.safetensors", std::string(sound).insert(sound.size() - 300, "\r\r")), "are in no tensor"));
  EXPECT_TRUE(says(verdict("a.safetensors", replaced(sound, "[352,512]", "[350,510]")), "two tensors overlap"));
  EXPECT_TRUE(says(verdict("a.safetensors", replaced(sound, "[352,512]", "[354,514]") + "xx"), "are in no tensor"));
}

TEST_F(Damage, AHeaderThatClaimsLessIsRefusedToo) {
  EXPECT_TRUE(says(verdict("q.npy", replaced(contents_of(fixture("folder/Q.npy")), "3, 8", "2, 8")), "is less than"));
}

}  // namespace
}  // namespace flashladder::files
