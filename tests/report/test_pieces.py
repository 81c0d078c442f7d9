"""./run report --docs, on a small tree of its own."""

import io
import json
import re
import unittest
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import made_up
from scratch import ScratchTest

from report import ROOT, RefusedError, timing_charts
from report.docs.figures import FIGURES
from report.docs.results import ROW, measure_results
from report.docs.update import update_docs


def piece(words, text="?"):
    return f"<!-- generated: {words} -->{text}<!-- end -->"


class Pieces(ScratchTest):
    def setUp(self):
        super().setUp()
        self.save("docs/results/ladder.json", made_up.ladder())
        self.save("docs/results/peers.json", made_up.peers())
        self.save("docs/results/steps-64.json", made_up.steps())
        self.page = self.save("stage9/README.md", b"")
        figures = mock.patch.dict(FIGURES, clear=True)
        figures.start()
        self.addCleanup(figures.stop)

    def update(self, check=False):
        self.said = io.StringIO()
        with redirect_stdout(self.said), redirect_stderr(self.said):
            return update_docs(self.folder, check)

    def made_of(self, text):
        self.page.write_text(text, encoding="utf-8")
        self.update()
        return self.page.read_text(encoding="utf-8")

    def assert_gives(self, wanted):
        for words, text in wanted.items():
            self.assertEqual(self.made_of(f"It is {piece(words)}."), f"It is {piece(words, text)}.")

    def test_numbers(self):
        wanted = {
            "value ladder tflops stage0": "10.0",
            "value ladder workspace stage0": "2.00 GiB",
            "value ladder time stage2": "764 µs",
            "value peers/grid tflops stage3 seq=512": "467",
            "most peers tflops flash3 cudnn": "630",
            "ratio ladder tflops stage2 stage1": "12.0×",
            "ratio peers tflops stage3 cudnn,flash3": "1.08×",
            "value steps-64 tflops 04_swizzle": "250",
            "ratio steps-64 tflops 04_swizzle 03_mma": "2.50×",
            "ratio steps-64 tflops 08_wgmma stage3": "0.64×",
            "card ladder": "H100 80GB HBM3",
        }
        self.assert_gives(wanted)

    def test_the_perplexity_is_that_of_the_named_kernel(self):
        results = made_up.model()
        results["kernels"].append({"name": "stage3", "perplexity": 7.31246})
        self.save("docs/results/model.json", results)
        self.assert_gives({"perplexity model stage2": "7.2500", "perplexity model stage3": "7.3125"})
        self.assertRaises(RefusedError, self.made_of, "A " + piece("perplexity model stage7"))

    def test_a_race_has_a_line_for_each_problem(self):
        self.save("docs/results/new.json", made_up.decode_and_windows())
        lines = self.made_of(piece("race new/decode keys time,bandwidth stage3,cudnn,flash3")).splitlines()
        self.assertEqual(lines[4], "| 1,024 | 10.0 µs (1.00) | 10.1 µs (0.99) | 20.0 µs (0.50) | 1.01× ±2.0% noise |")
        self.assertEqual(lines[5], "| 4,096 | 5.00 µs (2.00) | 10.0 µs (1.00) | 4.00 µs (2.50) | 0.80× ±1.0% |")
        lines = self.made_of(piece("race new/window window tflops stage3,flex")).splitlines()
        self.assertEqual(lines[4:6], ["| none | 700 | – | – |", "| 1,024 | 630 | 315 | 2.00× ±1.0% |"])
        wanted = {
            "least-ratio new/decode tflops stage3 cudnn,flash3": "0.80×",
            "change new/window tflops stage3 window=1024 window=none": "0.90×",
            "gain new/decode stage3 peers keys=4096": "0.80× ±1.0%",
            "ceiling decode_memory_bytes_per_second new": "3.10 TB/s",
        }
        self.assert_gives(wanted)

    def test_a_peer_that_has_no_time_does_not_hide_a_problem(self):
        results = made_up.decode_and_windows()
        results["cells"][1]["kernels"][1] = {"name": "cudnn", "check": "refused"}
        self.save("docs/results/new.json", results)
        self.assert_gives({"least-ratio new/decode tflops stage3 peers": "0.80×"})

    def test_the_input_is_a_label_and_a_filter(self):
        results = made_up.decode_and_windows()
        results["cells"][3]["problem"]["input"] = "rising"
        self.save("docs/results/new.json", results)
        lines = self.made_of(piece("race new/window input tflops stage3,flex")).splitlines()
        self.assertEqual(lines[4:6], ["| normal | 700 | – | – |", "| rising | 630 | 315 | 2.00× ±1.0% |"])
        for name, text in {"normal": "700", "rising": "630", "ris": "630"}.items():
            self.assert_gives({f"value new/window tflops stage3 input={name}": text})

    def test_a_ratio_of_rates_is_the_speedup_from_paired_rounds(self):
        results = made_up.decode_and_windows()
        results["cells"][3]["kernels"][1]["speedups"] = {"stage3": 0.4}  # the medians say 0.5
        self.save("docs/results/new.json", results)
        wanted = {
            "ratio new/window tflops stage3 flex": "2.50×",
            "ratio new/window tflops flex stage3": "0.40×",
            "ratio new/window bandwidth stage3 flex": "2.00×",
        }
        self.assert_gives(wanted)

    def test_a_table_has_the_rows_asked_for(self):
        lines = self.made_of(piece("table ladder tflops,gain stage1 stage3/ilp-paper stage3/tlp")).splitlines()
        rows = [
            "| `stage1` | 30.0 |  |",
            "| `stage3/ilp-paper` (inexact) | 350 | 11.7× |",
            "| `stage3/tlp` | 700 | 2.00× |",
        ]
        self.assertEqual(lines[2:7], ["| Kernel | TFLOP/s | Over the row above |", "|---|--:|--:|", *rows])

    def test_a_steps_gain_is_over_the_step_that_it_starts_from(self):
        lines = self.made_of(piece("table steps-64 tflops,gain")).splitlines()
        self.assertEqual(lines[2], "| Kernel | TFLOP/s | Gain | Over |")
        self.assertEqual(lines[4], "| `03_mma` | 100 |  |  |")
        self.assertEqual(lines[8], "| `08_wgmma` | 450 | 1.50× | `05_async` |")
        self.assertIn(lines[8], self.made_of(piece("table steps-64 tflops,gain 08_wgmma")))

    def test_the_check_finds_an_edited_page_or_a_new_result_and_writes_nothing(self):
        fresh = self.made_of(f"One\nIt is {piece('value ladder tflops stage2')}")
        self.assertTrue(self.update(check=True))
        self.save("docs/results/ladder.json", made_up.ladder(factor=1.01))
        self.assertFalse(self.update(check=True))
        self.assertIn("stage9/README.md:2: value ladder tflops stage2", self.said.getvalue())
        self.assertEqual(self.page.read_text(encoding="utf-8"), fresh)
        self.page.write_text(fresh.replace("360", "364"), encoding="utf-8")
        self.assertTrue(self.update(check=True))

    def test_the_check_finds_a_stale_figure_without_drawing(self):
        FIGURES["ladder"] = lambda store: timing_charts.ladders(store.pool("ladder"))
        self.assertFalse(self.update(check=True))
        with mock.patch.dict("sys.modules", {"report.draw": mock.Mock(svg=lambda *_, **__: "<svg/>")}):
            self.update()
        self.assertTrue(self.update(check=True))
        self.save("docs/results/ladder.json", made_up.ladder(factor=1.01))
        self.assertFalse(self.update(check=True))

    def test_a_quoted_mark_is_left_alone(self):
        text = f"Write `{piece('NAME')}`, as in\n```\n{piece('NAME')}\n```\n"
        self.assertEqual(self.made_of(text), text)

    def test_a_piece_that_cannot_be_made_is_refused_and_its_page_kept(self):
        causes = {
            "A " + piece("value ladder tflops stage7"): "no row for stage7",
            "A " + piece("value ladder watts stage2"): "no 'watts'",
            "A " + piece("value ladder read stage2"): "has no read",
            "A " + piece("value gone tflops stage2"): "gone.json cannot be read",
            "A " + piece("value peers tflops stage3"): "several problems",
            "A " + piece("value ladder"): "missing a required argument",
            "A " + piece("perplexity ladder stage2"): "not from ./run model",
            "A " + piece("dance"): "the pieces are",
            "- " + piece("card ladder"): "starts a line",
            "A <!-- generated: card ladder --> and prose " + piece("card ladder", "H100 80GB HBM3"): "has no <!-- end",
        }
        for text, cause in causes.items():
            with self.subTest(cause):
                self.assertRaises(RefusedError, self.made_of, text)
                self.assertRegex(self.said.getvalue(), f"README.md:1: .*{cause}")
                self.assertEqual(self.page.read_text(encoding="utf-8"), text)


class Measuring(ScratchTest):
    """./run is a script that copies the file which it is told to, and ends with the code that it is told to."""

    def setUp(self):
        super().setUp()
        self.save("run", b'#!/bin/sh\ncp "$(dirname "$0")/$1.json" "$4"; exit "$2"\n').chmod(0o755)
        self.old, self.new = made_up.ladder(), made_up.ladder(factor=2)
        for name, document in {
            "new": self.new,
            "short": self.new | {"complete": False},
            "emulated": self.new | {"backend": "emulator"},
            "alone": self.new | {"missing": {"flash3": "No module named 'flash_attn_interface'"}},
        }.items():
            self.save(f"{name}.json", document)
        commands = {"cut": "short 0", "refused": "new 2", "elsewhere": "emulated 0", "good": "new 0", "fails": "new 1"}
        commands["peerless"] = "alone 0"
        table = "".join(f"| {name} | `./run {words}` |\n" for name, words in commands.items())
        self.save("docs/results/README.md", table.encode())
        self.files = {name: self.save(f"docs/results/{name}.json", self.old) for name in commands}

    def measure(self, *names):
        with redirect_stderr(io.StringIO()):
            return measure_results(self.folder, names)

    def replaced(self):
        return [name for name, path in self.files.items() if json.loads(path.read_text()) != self.old]

    def test_only_the_named_files_are_measured(self):
        self.assertRaisesRegex(RefusedError, "no result file typo", self.measure, "good", "typo")
        self.assertEqual(self.replaced(), [])
        self.assertTrue(self.measure("docs/results/good.json"))
        self.assertEqual(self.replaced(), ["good"])
        self.assertFalse(self.measure("fails"))

    def test_a_run_that_does_not_finish_replaces_nothing_and_stops_no_other(self):
        self.assertRaisesRegex(RefusedError, "could not measure cut refused elsewhere peerless;", self.measure)
        self.assertEqual(self.replaced(), ["good", "fails"])

    def test_every_published_file_has_a_command(self):
        folder = ROOT / "docs/results"
        readme = (folder / "README.md").read_text(encoding="utf-8")
        commands = [*dict(ROW.findall(readme)), *re.findall(r"--json docs/results/([\w-]+)\.json", readme)]
        self.assertCountEqual(commands, [path.stem for path in folder.iterdir() if path.name != "README.md"])


if __name__ == "__main__":
    unittest.main()
