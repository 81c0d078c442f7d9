"""Folders of format 1 keep their marks, except for those that were given wrongly.

The two archives hold solved folders, as the first version of the labs and the first release made them. Never make them
again.
"""

import codecs
import hashlib
import json
import tarfile
import unittest

from support import HERE, LabTest, changed, check, contents


class Format1(LabTest):
    def solved(self, number, archive="format_1_released"):
        folder = self.new_folder()
        with tarfile.open(HERE / f"{archive}.tar.xz") as tar:
            for member in tar:
                if member.isfile() and member.name.startswith(f"lab{number}/"):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / member.name).write_bytes(tar.extractfile(member).read())
        return folder / f"lab{number}"

    def edit(self, file, *changes):
        file.write_text(changed(file.read_text(encoding="utf-8"), *changes), encoding="utf-8")

    def test_solved_folders_get_full_marks(self):
        def test(case):
            checked = check(case[0], self.solved(*case), backend=())  # so on a GPU too, if there is one
            self.assertEqual(checked.score, 10, checked.lines)

        self.for_each([*((number,) for number in range(1, 11)), *((n, "format_1") for n in (1, 9, 10))], test)

    def test_files_that_were_saved_on_windows_get_the_same_marks(self):
        folder = self.solved(1)
        for file, text in contents(folder).items():
            file.write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"))
        self.assertEqual(check(1, folder).score, 10)

    def test_a_given_file_that_was_changed_with_its_hash_earns_nothing(self):
        folder = self.solved(1)
        self.edit(folder / "given/lab.cu", '#include "launch.cu"', '#include "launch.cu"  // mine')
        record = json.loads((folder / "lab.json").read_text())
        record["given"]["given/lab.cu"] = hashlib.sha256((folder / "given/lab.cu").read_bytes()).hexdigest()
        (folder / "lab.json").write_text(json.dumps(record))
        checked = check(1, folder)
        self.assertEqual(checked.score, 0)
        self.assertIn("you changed or added given/lab.cu", checked.text)

    def test_a_missing_file_is_not_taken_from_elsewhere(self):
        folder = self.solved(5)
        (folder / "tile/swizzled_tile.cuh").rename(folder / "given/tile/swizzled_tile.cuh")
        checked = check(5, folder)
        self.assertEqual(checked.score, 0)
        self.assertIn("It does not use your tile/swizzled_tile.cuh", checked.text)

    def test_mmas_on_zeros_fail_lab_4(self):
        folder = self.solved(4)
        scalar = """Accumulator<kRows, kKeys> s{};
          for (int i = 0; i < 64; ++i) { FragmentC unused{}; mma(unused, FragmentA<T>{}, FragmentB<T>{}); }
          for (int col = 0; col < kWidth; col += 8)
            for (int r = 0; r < s.kLaneRows; ++r)
              for (int c = 0; c < s.kLaneCols; ++c)
                add_dot(s(r, c), load_floats<8>(q_tile(first_row + s.row(r), col)),
                        load_floats<8>(k_tile(s.col(c), col)));
          return s;"""
        (folder / "given/tile/floats.cuh").write_bytes((self.solved(1) / "given/tile/floats.cuh").read_bytes())
        header = '#include "tile/accumulator.cuh"\n'
        self.edit(
            folder / "tile/warp_products.cuh",
            "Accumulator<kRows, kKeys> s{};",
            scalar,
            header,
            header + '#include "tile/floats.cuh"\n',
        )
        checked = check(4, folder, "--task", 1)
        self.assertIn(
            "failed: S comes from the tensor cores MMAs of a warp for a tile: 128 (must be 128) With MMAs that drop",
            checked.text,
        )

    def test_copies_of_zeros_fail_lab_6(self):
        folder = self.solved(6)
        self.edit(
            folder / "kernel.cuh",
            "(v_tile, head.v, first_key);",
            "(v_tile, head.v, head.v.rows);",
            "(k_tile, head.k, first_key + Tiles::kKeys);",
            "(v_tile, head.v, first_key); wait_for_prefetches();"
            "prefetch<Tiles::kThreads>(k_tile, head.k, head.k.rows);",
            "every warp is done with V\n",
            "\nprefetch<Tiles::kThreads>(k_tile, head.k, first_key + Tiles::kKeys); wait_for_prefetches();\n",
        )
        checked = check(6, folder)
        self.assertEqual(checked.score, 0)
        self.assertIn("Tiles that arrive while MMAs run: 0 (at least 7)", checked.text)

    def test_an_addend_that_is_not_exchanged_fails_lab_8(self):
        folder = self.solved(8)
        self.edit(folder / "repurposed_mma.cuh", "exchanged(addend)", "addend")
        checked = check(8, folder)
        self.assertEqual(checked.score, 4)
        self.assertIn("does not add each addend to its own element", checked.text)


if __name__ == "__main__":
    unittest.main()
