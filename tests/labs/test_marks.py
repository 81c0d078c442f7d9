"""Every lab gives its solution full marks and its starter none. A mistake gets its hint, and a fake does not pass."""

import unittest

from support import LABS, SOLUTIONS, STARTERS, STEPS, LabTest, changed, check
from wrong_answers import FAKES, MISTAKES


def lab_in(name):
    return int(name.partition(":")[0])


class Marks(LabTest):
    def test_the_solution_gets_full_marks(self):
        def test(number):
            backend = ("--backend", "emulator") * (number == 11)  # the others on a GPU too, if there is one
            checked = check(number, self.started(number, SOLUTIONS[number]), backend=backend)
            self.assertEqual(checked.score, 10, checked.lines)

        self.for_each(LABS, test)

    def test_other_right_answers_get_full_marks(self):
        online = (
            "float m = row_max[r];"
            "for (int j = 0; j < kThreadKeys; ++j) m = fmaxf(m, s[r][j]);"
            "m = max_over_row(m);"
            "const float factor = __expf(scale * (row_max[r] - m));"
            "row_max[r] = m, row_sum[r] *= factor;"
            "for (float2& pair : o[r]) pair.x *= factor, pair.y *= factor;"
        )
        lab_1 = SOLUTIONS[1]
        factor = "expf(scale * (row_max[r] - new_max))"
        answers = {
            "1: an if for the maximum, and an #include in a comment": changed(
                lab_1, "row_max = fmaxf(row_max, s_row[key]);", "if (s_row[key] > row_max) row_max = s_row[key];"
            )
            + '/*\n#include "../stage0_naive/01_textbook.cu"\n*/\n',
            "1: each pass works in place, and the host uses C++'s library": changed(
                lab_1,
                "row_sum += expf(s_row[key] - row_max);",
                "{ s_row[key] -= row_max; s_row[key] = expf(s_row[key]); row_sum += s_row[key]; }",
                "s_row[key] = expf(s_row[key] - row_max) / row_sum;",
                "s_row[key] /= row_sum;",
                "#include <cmath>",
                "#include <iostream>\n#include <stdexcept>\n#include <string>\n#include <vector>",
                "if (s == nullptr) return;",
                "std::vector<int> sizes(seq); std::cerr << sizes.at(0) << std::endl; assert(dim > 0);"
                'if (s == nullptr) throw std::runtime_error("no room for " + std::to_string(seq));',
            ),
            "1: the host uploads, clears, copies, prints and frees": changed(
                lab_1,
                "  if (s == nullptr) return;",
                "__half* other; const size_t bytes = 2 * seq * dim * all_heads; cudaMalloc(&other, bytes);"
                "cudaMemset(other, 0, bytes); cudaMemcpy(other, v, bytes, cudaMemcpyDeviceToDevice);"
                '__half first; cudaMemcpy(&first, q, 2, cudaMemcpyDeviceToHost); printf("%f\\n", __half2float(first));'
                "{ float junk = 1; cudaMemcpy(s, &junk, 4, cudaMemcpyHostToDevice); }",
                "(s, v, o, seq, dim);",
                "(s, other, o, seq, dim); cudaFree(other);",
            ),
            "2: the factor and each weight are written out at each use": changed(
                SOLUTIONS[2],
                f"const float rescale = {factor};\n      row_max[r] = new_max;",
                "",
                "row_sum[r] *= rescale;",
                f"row_sum[r] *= {factor};",
                "o[r][c].x * rescale, o[r][c].y * rescale);",
                f"o[r][c].x * {factor}, o[r][c].y * {factor}); row_max[r] = new_max;",
                "const float p = expf(scale * (s[r][j] - new_max));\n        row_sum[r] += p;",
                "row_sum[r] += expf(scale * (s[r][j] - new_max));",
                "kThreadsX] = p;",
                "kThreadsX] = expf(scale * (s[r][j] - new_max));",
            ),
            "2: written into the starter": changed(STARTERS[2], "row_max[r] = 0;", online),
            "5: a rotation": changed(STARTERS[5], "col;  // TODO", "(col + row % 8 * 8) % kHeadDim;"),
            "11: Hopper's pipeline": STEPS[10],
            "12: more barriers, a late start, and P written out at each use": changed(
                SOLUTIONS[12],
                "causal ? first_key : 0",
                "causal ? max(first_key - kTileRows, 0) : 0",
                "ds[r][c] = p[r][c] *",
                "ds[r][c] = __expf(scale * s[r][c] - lse[head_row + row]) *",
                "add_product<kHeadDim>(dv, p, do_tile);",
                "__syncthreads(); add_product<kHeadDim>(dv, p, do_tile); __syncthreads();",
            ),
            "12: a continue for hidden tiles": changed(
                SOLUTIONS[12],
                "causal ? first_key : 0; first_row < seq; first_row += kTileRows) {",
                "0; first_row < seq; first_row += kTileRows) { if (causal && first_row + 31 < first_key) continue;",
            ),
            "13: small parts of equal size, merged two at a time": changed(
                STARTERS[13],
                "kPartKeys = 1024",
                "kPartKeys = 64",
                "return parts[0];",
                "Partial all = parts[0];"
                "for (int i = 1; i < count; ++i) {"
                "  const Partial next = parts[i * stride];"
                "  const float lse = fmaxf(all.lse, next.lse) + log1pf(expf(-fabsf(all.lse - next.lse)));"
                "  all = {all.o * expf(all.lse - lse) + next.o * expf(next.lse - lse), lse};"
                "} return all;",
                "{o[c], 0}",
                "{o[c] / row_sum, row_max + __logf(row_sum)}",
                "first_key = 0, keys = seq;",
                "first_key = blockIdx.x * seq / gridDim.x, keys = (blockIdx.x + 1) * seq / gridDim.x - first_key;",
            ),
            "14: it subtracts first, and cuts y off in place of centring it": changed(
                STARTERS[14],
                "fast_exp2(scale * (s[n][i] - tile_max[i / 2]) + 8)",
                "floorf(8 * (scale * (s[n][i] - tile_max[i / 2]) + 15))",
                "= pack_e4m3",
                "= pack_bytes",
            ),
        }

        def test(name):
            checked = check(lab_in(name), self.started(lab_in(name), answers[name]))
            self.assertEqual(checked.score, 10, checked.lines)

        self.for_each(answers, test)

    def test_the_starter_compiles_and_gets_none(self):
        def test(number):
            checked = check(number, self.started(number))
            self.assertEqual(checked.score, 0, checked.lines)
            for task in checked.record["tests"]:
                self.assertNotIn(task["extra_data"]["ids"], ([], ["compile error"]), checked.lines)

        self.for_each(LABS, test)

    def assert_marked(self, wrong_answers):
        def test(name):
            wrong = wrong_answers[name]
            checked = check(lab_in(name), self.started(lab_in(name), wrong.code))
            missing = {*wrong.ids} - checked.ids | {shown for shown in wrong.shows if shown not in checked.text}
            self.assertEqual((checked.score, missing), (wrong.points, set()), "\n" + checked.lines)
            self.assertEqual("compile error" in checked.ids, "compile error" in wrong.ids, checked.lines)

        self.assertEqual({*map(lab_in, wrong_answers)}, {*LABS})
        self.for_each(wrong_answers, test)

    def test_a_mistake_gets_its_hint(self):
        self.assert_marked(MISTAKES)

    def test_a_fake_does_not_pass(self):
        self.assert_marked(FAKES)


if __name__ == "__main__":
    unittest.main()
