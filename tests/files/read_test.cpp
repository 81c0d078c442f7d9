// The readers, on the files of make_fixtures.py, and the rounding that they do.
#include <cmath>
#include <sstream>

#include "cli/files/tensor_files.h"
#include "cli/files/zip.h"
#include "harness/bytes.h"
#include "support.h"

namespace flashladder::files {
namespace {

using reference::decode;
using reference::encode;
using Read = InFolder;
using Notes = std::vector<std::string>;

void expect_ramp(const Tensor& tensor, const Shape& shape, float first, float step) {
  ASSERT_EQ(tensor.shape, shape);
  ASSERT_EQ(std::ssize(tensor.bits), shape.batch * shape.heads * shape.seq * shape.dim);
  for (int i = 0; i < std::ssize(tensor.bits); ++i) ASSERT_EQ(decode(tensor.bits[i], tensor.dtype), first + i * step);
}

void expect_the_usual_values(const Inputs& inputs, int batch = 2, int heads = 2) {
  expect_ramp(inputs.q, {batch, heads, 3, 8}, -40, 1);
  expect_ramp(inputs.k, {batch, 1, 5, 8}, 0, 0.25);
  expect_ramp(inputs.v, {batch, 1, 5, 8}, 0, -0.125);
}

TEST(Rounding, KnowsTheLandmarksOfBothTypes) {
  EXPECT_EQ(decode(0x3C00, DType::fp16), 1);
  EXPECT_EQ(decode(0xFBFF, DType::fp16), -65504);
  EXPECT_EQ(decode(0x0001, DType::fp16), 0x1p-24);
  EXPECT_EQ(decode(0xC049, DType::bf16), -3.140625);
  EXPECT_EQ(encode(-0.0, DType::fp16), 0x8000);
  EXPECT_EQ(encode(65520, DType::fp16), 0x7C00);
  EXPECT_EQ(encode(-1e300, DType::bf16), 0xFF80);
  EXPECT_EQ(encode(1e-300, DType::bf16), 0);
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    EXPECT_TRUE(std::isnan(decode(encode(NAN, dtype), dtype)));
    EXPECT_EQ(decode(encode(INFINITY, dtype), dtype), INFINITY);
  }
}

TEST(Rounding, GoesToTheNearestAndTiesToEvenBetweenAllNeighbours) {
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    for (int bits = 0; std::isfinite(decode(bits + 1, dtype)); ++bits) {
      const double below = decode(bits, dtype), above = decode(bits + 1, dtype), tie = (below + above) / 2;
      ASSERT_EQ(encode(-below, dtype), bits | 0x8000);
      ASSERT_EQ(encode(std::nextafter(tie, below), dtype), bits);
      ASSERT_EQ(encode(tie, dtype), bits + bits % 2);
      ASSERT_EQ(encode(std::nextafter(tie, above), dtype), bits + 1);
    }
  }
}

TEST_F(Read, EveryFormatTypeAndOrderGivesTheSameTensors) {
  for (const std::string name :
       {"fp16.safetensors", "bf16.safetensors", "float32.safetensors", "float64.safetensors", "stored.npz", "zip64.npz",
        "zip64_compressed.npz", "compressed.npz", "bf16.npz", "big_endian.npz", "fortran.npz", "folder"}) {
    SCOPED_TRACE(name);
    EXPECT_EQ(read_inputs(fixture(name)).q.dtype, name.starts_with("bf16") ? DType::bf16 : DType::fp16);
    for (const DType dtype : {DType::fp16, DType::bf16}) {
      const Inputs inputs = read_inputs(fixture(name), {Layout::bhsd, dtype});
      EXPECT_TRUE(inputs.q.dtype == dtype && inputs.k.dtype == dtype && inputs.v.dtype == dtype);
      expect_the_usual_values(inputs);
    }
  }
}

TEST_F(Read, TakesTwoToFourAxesInEitherLayout) {
  expect_the_usual_values(read_inputs(fixture("bshd.npz"), {Layout::bshd}));
  expect_the_usual_values(read_inputs(fixture("three_axes.npz")), 1);
  expect_the_usual_values(read_inputs(fixture("three_axes_bshd.npz"), {Layout::bshd}), 1);
  expect_the_usual_values(read_inputs(fixture("two_axes.npz")), 1, 1);
  expect_the_usual_values(read_inputs(fixture("two_axes.npz"), {Layout::bshd}), 1, 1);
}

TEST_F(Read, TakesEmptySequences) {
  expect_ramp(read_inputs(fixture("no_keys.npz")).k, {2, 1, 0, 8}, 0, 0);
  expect_ramp(read_inputs(fixture("no_queries.npz")).q, {2, 2, 0, 8}, 0, 0);
}

TEST_F(Read, RoundsFloat64Once) {
  constexpr int kFirst = 48 + 2 * 8 + 3;
  const Tensor fp16 = read_inputs(fixture("near_ties.npz")).q;
  EXPECT_EQ(fp16.bits[kFirst], 0x3C01);
  EXPECT_EQ(fp16.bits[kFirst + 2], 0x7BFF);
  EXPECT_EQ(read_inputs(fixture("near_ties.npz"), {Layout::bhsd, DType::bf16}).q.bits[kFirst + 1], 0x3F81);
}

TEST_F(Read, NotesWhatItRounded) {
  EXPECT_EQ(read_inputs(fixture("bf16.npz")).notes, Notes{});
  EXPECT_EQ(read_inputs(fixture("big_endian.npz")).notes,
            (Notes{"rounded k from float32 to fp16, which changed nothing",
                   "rounded v from float64 to fp16, which changed nothing"}));
  EXPECT_EQ(read_inputs(fixture("near_ties.npz")).notes,  // 65,519.99 becomes 65,504
            Notes{"rounded q, k, v from float64 to fp16, which changed a row by up to 0.024%"});
}

TEST_F(Read, NamesBf16ForValuesThatUnderflowFp16) {
  EXPECT_TRUE(says(refusal([] { read_inputs(fixture("tiny_v.npz")); }),
                   "v has values that are too small for fp16: rounding changed a row by up to 100%; use --dtype bf16"));
  EXPECT_EQ(read_inputs(fixture("tiny_v.npz"), {.dtype = DType::bf16}).notes.size(), 1);
}

TEST_F(Read, AsksForTheLayoutWhenThereAreMoreHeadsThanTokens) {
  EXPECT_TRUE(says(refusal([] { read_inputs(fixture("tokens_first.npz")); }), "use --layout bshd if it has 32 tokens"));
  EXPECT_EQ(read_inputs(fixture("tokens_first.npz"), {Layout::bshd}).k.shape.seq, 32);
  EXPECT_EQ(read_inputs(fixture("tokens_first.npz"), {Layout::bhsd}).k.shape.heads, 32);
}

TEST_F(Read, RefusesSettingsUntilEachIsLeftOutByName) {
  const auto read = [](const Notes& names) { return read_inputs(fixture("settings.safetensors"), {.names = names}); };
  for (const Notes& names : {Notes{}, Notes{"q", "k", "v"}, Notes{"q", "k", "v", "-scale", "-attn_mask"}}) {
    EXPECT_TRUE(says(refusal([&] { read(names); }), "add --tensors 'q','k','v','-scale','-attn_mask','-is_causal'"));
  }
  EXPECT_EQ(read({"q", "k", "v", "-scale", "-attn_mask", "-is_causal"}).notes, Notes{"ignored the file's 'positions'"});
}

TEST_F(Read, FindsOneSetOfOtherNames) {
  needs_libzip();
  for (const std::string names : {"layer0.attn.q layer0.attn.k layer0.attn.v", "q_proj k_proj v_proj",
                                  "query_states key_states value_states", "xq xk xv", "Q1 K1 V1"}) {
    std::vector<std::pair<std::string, std::string>> members;
    std::istringstream words(names);
    for (const char* source : {"folder/Q.npy", "folder/key.npy", "folder/v.npy"}) {
      std::string name;
      words >> name;
      members.emplace_back(name + ".npy", contents_of(fixture(source)));
      members.emplace_back("__MACOSX/._" + name + ".npy", "not an array");
    }
    const Inputs inputs = read_inputs(put("a.npz", zip_bytes(members)));
    expect_the_usual_values(inputs);
    ASSERT_EQ(inputs.notes.size(), 1);
    EXPECT_TRUE(says(inputs.notes[0], "read '" + names.substr(0, names.find(' ')) + "', "));
  }
}

TEST_F(Read, TakesTheNamesThatItIsGiven) {
  expect_the_usual_values(read_inputs(fixture("unnamed.npz"), {.names = {"arr_0", "arr_1", "arr_2"}}));
  expect_the_usual_values(read_inputs(fixture("two_layers.npz"), {.names = {"layer1.q", "layer1.k", "layer1.v"}}));
  EXPECT_TRUE(
      says(refusal([] { read_inputs(fixture("stored.npz"), {.names = {"q", "k", "w"}}); }), "no tensor named 'w'"));
  EXPECT_TRUE(says(refusal([] { read_inputs(fixture("stored.npz"), {.names = {"q", "k"}}); }), "three names"));
}

TEST_F(Read, BroadcastsAndClampsKeyRanges) {
  using Keys = std::vector<std::int32_t>;
  const Inputs each_query = read_inputs(fixture("ranges.npz"));
  EXPECT_EQ(each_query.key_start, (Keys{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(each_query.key_end, (Keys{2, 3, 5, 2, 3, 5}));
  EXPECT_EQ(each_query.notes, Notes{});
  const Inputs cache = read_inputs(fixture("cache.safetensors"));
  EXPECT_EQ(cache.key_start, Keys(6, 1));
  EXPECT_EQ(cache.key_end, (Keys{5, 5, 5, 3, 3, 3}));
}

TEST_F(Read, TheUnusedPartOfACacheMayHoldAnything) {
  const Inputs cache = read_inputs(fixture("cache.safetensors"));
  EXPECT_TRUE(std::isnan(cache.k[{0, 0, 0, 0}]));
  EXPECT_TRUE(std::isinf(cache.v[{1, 0, 3, 0}]));
  const Inputs to_quantise = read_inputs(fixture("cache.safetensors"), {.dtype = DType::fp8});
  EXPECT_EQ((to_quantise.v[{1, 0, 3, 0}]), 0);
  EXPECT_EQ((to_quantise.v[{1, 0, 2, 0}]), -7);
}

TEST_F(Read, GoesByContentsAndNotByExtension) {
  expect_the_usual_values(read_inputs(put("a.safetensors", contents_of(fixture("stored.npz")))));

  // These header lengths start like a pickle and like an archive.
  const std::string file = contents_of(fixture("float32.safetensors"));
  const std::uint64_t length = number_at(file, 0, 8);
  for (const std::uint64_t padded : {0x0280, 0x4B50}) {
    const std::string header = file.substr(8, length) + std::string(padded - length, ' ');
    expect_the_usual_values(read_inputs(put("a.pt", number_bytes(padded, 8) + header + file.substr(8 + length))));
  }
}

TEST_F(Read, NamesTheFileAndTheCauseOfARefusal) {
  const std::pair<const char*, const char*> causes[] = {
      {"overflow.npz", "k holds 65520 at [1, 0, 2, 3], which overflows fp16; use --dtype bf16"},
      {"nan.npz", "v holds nan at [1, 0, 2, 3], but values must be finite"},
      {"infinity.npz", "q holds inf at [1, 0, 2, 3]"},
      {"integers.npz", "q has type int32"},
      {"float8.safetensors", "q has type 'F8_E5M2'"},
      {"two_spellings.npz", "has both 'q' and 'Query'"},
      {"unnamed.npz", "no tensor named q; it has 'arr_0', 'arr_1', 'arr_2'; name yours with --tensors"},
      {"two_layers.npz", "has 2 sets of q, k and v, such as 'layer0.q', 'layer0.k', 'layer0.v'; name yours"},
      {"weights.npz", "has no tensor named q"},
      {"merged_heads.npz", "reshape to [batch, seq, heads, dim]"},
      {"nan_in_use.npz", "v holds nan at [1, 0, 2, 3]"},
      {"float_range.npz", "key_end has type float64"},
      {"range_of_batch.npz", "key_end is [2]; for one value for each batch entry, save it as [2, 1]"},
      {"long_range.npz", "key_start is [1, 5], which does not broadcast to [batch, seq_q] = [2, 3]"},
      {"short_v.npz", "k is [2, 1, 5, 8] and v is [2, 1, 4, 8]"},
      {"mixed_axes.npz", "same number of axes"},
      {"five_axes.npz", "q has 5 axes"},
      {"dim_4.npz", "head dimension 4"},
      {"bshd.npz", "would fit --layout bshd"},
      {"objects.npz", "q is a Python pickle"},
      {"dictionary.npy", "is a Python pickle"},
      {"torch_save.bin", "is a Python pickle"},
      {"torch_save_legacy.bin", "is a Python pickle"},
      {"pickle.bin", "is a Python pickle"},
      {"folder/v.npy", "give the folder"},
      {"../make_fixtures.py", "is not a .safetensors file"},
      {"absent.npz", "No such file"},
  };
  for (const auto& cause : causes) {
    const std::string message = refusal([&] { read_inputs(fixture(cause.first)); });
    EXPECT_TRUE(says(message, fixture(cause.first).string() + ": "));
    EXPECT_TRUE(says(message, cause.second));
  }
  EXPECT_TRUE(says(refusal([] { read_inputs(fixture("overflow_bf16.npz"), {Layout::bhsd, DType::bf16}); }),
                   "v holds -1e+39 at [1, 0, 2, 3], which overflows bf16"));
  EXPECT_TRUE(says(refusal([&] { read_inputs(folder); }), "has no .npy files"));
  EXPECT_TRUE(says(refusal([&] { read_inputs(put("two\nlines.npz", "")); }), "is empty"));
  for (const char* name : {"q.npy", "k.npy", "v.npy"}) put(name, contents_of(fixture("torch_save.bin")));
  EXPECT_TRUE(says(refusal([&] { read_inputs(folder); }), "q is a Python pickle"));
}

}  // namespace
}  // namespace flashladder::files
