"""Pooling, and the numbers that the charts are given."""

import csv
import io
import math
import unittest

import made_up
from made_up import H100, T4, ladder
from scratch import ScratchTest

from report import paper_charts, timing_charts
from report.charts import Bar
from report.output import csv_text
from report.sections import sections
from report.style import LOOKS, look_of

BURST = {"timing": "burst"}


def bars_of(chart):
    return {bar.label: bar for bar in chart.bars if isinstance(bar, Bar)}


class Pooling(ScratchTest):
    def test_runs_on_one_model_of_card_give_their_median_and_whole_range(self):
        (chart,) = timing_charts.ladders(self.pool(*(ladder({"stage2": rate}) for rate in (100, 400, 380))))
        self.assertEqual(chart.title, f"{H100}, sustained, median of 3 runs")
        self.assertEqual(chart.bars[0].value, 380)
        self.assertEqual([round(end) for end in chart.bars[0].whisker], [90, 420])

    def test_a_paired_speedup_is_shown_with_its_margin_and_pooled_by_majority(self):
        def run(speedup, margin):
            record = ladder({"stage1": 100, "stage2": 100})
            record["kernels"][1] |= {"speedups": {"stage1": speedup}, "margins": {"stage1": margin}}
            return record

        def text(*runs):
            return next(timing_charts.ladders(self.pool(*runs))).bars[1].text

        self.assertEqual(text(run(1.05, 0.02)), "100  (1.05× ±2.0%)")
        self.assertEqual(text(run(0.99, 0.02)), "100  (0.99× ±2.0% noise)")
        self.assertEqual(text(run(1.01, 0.02), run(1.02, 0.03), run(1.05, 0.02)), "100  (1.02× noise)")

    def test_a_warning_of_the_timing_is_passed_on(self):
        (note,) = self.pool(made_up.decode_and_windows()).notes()
        self.assertRegex(note, "warning at bf16, batch 1, 32 heads, seq 1 × 4,096, dim 128: the card's speed drifted")

    def test_what_differs_is_not_pooled(self):
        masks = [ladder(window=[7, 0]), ladder(key_ranges=True), ladder(dropout=0.1)]
        others = [*masks, ladder(gpu=T4), ladder(seq=512), ladder(causal="top-left"), ladder(input="qkv.npz")]
        others += [ladder(backward=True), ladder(backward=True, deterministic=False), ladder() | {"arch": "sm_75"}]
        pool = self.pool(ladder(), *others)
        self.assertEqual({len(row.entries) for row in pool.rows}, {1})
        self.assertEqual([card.name for card in pool.cards], [H100, T4, f"{H100}, sm_75 code"])

    def test_each_set_of_tuned_tiles_is_told_apart(self):
        tiles = [None, "stage2 64", "stage2 128", "stage2 64"]
        pool = self.pool(*(ladder({"stage2": 100 + i}) | {"tuned_tiles": text} for i, text in enumerate(tiles)))
        titles = ["sustained", "tuned tiles 1, sustained, median of 2 runs", "tuned tiles 2, sustained"]
        self.assertEqual([chart.title for chart in timing_charts.ladders(pool)], [f"{H100}, {end}" for end in titles])
        self.assertRegex(next(pool.notes()), r"tuned tiles 1.*1\.json, .*3\.json.*stage2 64")
        bars = next(timing_charts.cards(pool)).bars[1:]
        self.assertEqual([bar.text for bar in bars], ["102  (tuned tiles 1)", "102  (tuned tiles 2)", "100"])

    def test_bursts_and_sustained_timings_are_never_pooled_or_compared(self):
        burst = ladder({"stage2": 400}) | BURST
        burst["kernels"][0]["clock_mhz"] = 1980
        sustained = [ladder({"stage2": 300}), ladder({"stage2": 320}) | {"timing": "sustained"}]
        pool = self.pool(burst, *sustained, ladder({"stage2": 30}, T4) | BURST, made_up.paper() | BURST)
        self.assertIn("never pooled", next(pool.notes()))
        lines = [line for line in csv.DictReader(io.StringIO(csv_text(pool))) if line["experiment"] == "ladder"]
        self.assertEqual(
            [[line[key] for key in ("card", "timing", "tflops", "clock_mhz")] for line in lines],
            [[H100, "burst", "400", "1980"], [H100, "sustained", "310.0", ""], [T4, "burst", "30", ""]],
        )
        (compared,), (roofline,) = timing_charts.cards(pool), timing_charts.rooflines(pool)
        self.assertEqual([bar.text for bar in compared.bars[1:]], ["400", "30.0"])
        self.assertEqual([compared.title, roofline.title], ["2 cards, burst, from the ladders", f"{H100}, burst"])
        table = next(section for section in sections(pool) if section.title == "The ladder").tables[0]
        self.assertRegex(table.title, "burst")
        self.assertIn("1,980 MHz", table.lines[0])

    def test_each_table_of_peers_keeps_its_problems_apart(self):
        peers = made_up.peers()
        for row, table in zip(peers["cells"], ("short", "deterministic", "grid"), strict=True):
            row["table"] = table
            row["problem"] |= {"backward": True, "deterministic": table == "deterministic"}
        tables = next(section for section in sections(self.pool(peers)) if section.title == "Peers").tables
        ends = ["short sequences, fp16, backward", "the deterministic mode, fp16, deterministic backward"]
        self.assertEqual([table.title for table in tables[:2]], [f"{H100}, sustained: {end}, TFLOP/s" for end in ends])

    def test_a_tensor_file_is_known_by_its_name(self):
        pool = self.pool(ladder(input="layer.npz"), ladder(input="./layer.npz"))
        self.assertEqual(({len(row.entries) for row in pool.rows}, list(pool.notes())), ({2}, []))
        pool = self.pool(ladder(input="/home/ada/layer/"), ladder(input="../layer"))
        self.assertEqual({len(row.entries) for row in pool.rows}, {2})
        self.assertIn("../layer, /home/ada/layer have the same name", next(pool.notes()))

    def test_a_copy_counts_once_and_other_doubts_are_noted(self):
        pool = self.pool(
            ladder(), ladder(), ladder(factor=2) | {"commit": "f00"}, made_up.sweep() | {"complete": False}
        )
        self.assertEqual(pool.rows[0].values("tflops"), [10, 20])
        self.assertRegex(
            "\n".join(pool.notes()), r"(?s)1\.json is the same as.*3\.json .* cut short.*different commits"
        )

    def test_a_failed_kernel_has_no_time(self):
        failed = ladder()
        failed["kernels"][2].update(check="failed", reason="row 7 is NaN", relative_error=float("nan"))
        pool = self.pool(failed)
        bar = bars_of(next(timing_charts.ladders(pool)))["stage2"]
        self.assertEqual((bar.value, bar.text), (0, "failed its check"))
        self.assertRegex(next(pool.notes()), "stage2 failed its check.*row 7 is NaN")
        self.assertEqual(self.pool(failed, ladder(factor=2)).rows[2].tflops, 720)

    def test_stage3_counts_as_the_kernel_that_it_ran(self):
        alias = ladder({"stage3": 600})
        alias["kernels"][0]["runs"] = "stage3/tlp"
        (row,) = self.pool(alias, ladder({"stage3/tlp": 700})).rows
        self.assertEqual((row.name, row.tflops), ("stage3/tlp", 650))

    def test_cards_are_compared_on_the_problems_that_they_share(self):
        pool = self.pool(made_up.sweep(), made_up.sweep(T4, 0.1, lengths=(512, 2048)), ladder(), ladder(gpu=T4, seq=64))
        (chart,) = timing_charts.cards(pool)
        heading, fast, slow = chart.bars[:3]
        self.assertEqual((heading, fast.label, slow.label), ("stage0", "H100 80GB HBM3", T4))
        self.assertAlmostEqual(fast.value, 10 * (2 / 3 * 8 / 9) ** 0.5)
        self.assertAlmostEqual(fast.value / slow.value, 10)

    def test_ladders_of_several_lengths_make_curves(self):
        pool = self.pool(ladder(seq=1024), ladder(seq=512, factor=0.5), ladder(seq=256, dim=64))
        (rates,), (memory,) = timing_charts.lengths(pool, "ladder"), timing_charts.memory(pool)
        self.assertEqual(rates.series[2].points, [(512, 180), (1024, 360)])
        self.assertEqual([series.points[1] for series in memory.series], [(1024, 160 * 2**20), (1024, 32 * 2**20)])
        self.assertIn("stage1, stage2", memory.series[1].label)

    def test_the_roofline_counts_the_least_traffic_under_its_own_cards_roofs(self):
        (chart,) = timing_charts.rooflines(self.pool(ladder(), ladder(gpu=T4), made_up.paper()))
        intensities = {series.kernel: series.points[0][0] for series in chart.series}
        self.assertAlmostEqual(intensities["stage2"], 4096 / 2)  # 4 N² d over 4 tensors of 2 N d bytes
        self.assertAlmostEqual(intensities["stage0"], 4 * 4096 * 128 / (8 * 128 + 2 * 4 * 4096))
        self.assertEqual(
            [(guide.start, guide.end[1]) for guide in chart.guides[1:]], [((200, 600), 600), ((20, 60), 60)]
        )

    def test_each_kernel_of_the_paper_is_measured_against_its_own_baseline(self):
        pool = self.pool(made_up.paper())
        bars = bars_of(next(paper_charts.ablations(pool)))
        self.assertEqual(
            [bars[name].text for name in ("ilp-paper:rows-1/4 *", "tlp")], ["342  (0.95×)", "690  (1.15×)"]
        )
        speedups = [getattr(bar, "text", bar) for bar in next(paper_charts.speedups(pool)).bars]
        self.assertEqual(speedups, ["ilp-paper over stage2", "0.97×", "ilp over stage2", "1.11×"])

    def test_a_nan_is_shown_and_a_kernel_that_was_left_out_is_not(self):
        paper = made_up.paper()
        for cell in (paper["accuracy"]["outliers"][1], paper["accuracy"]["inputs"][0]):
            cell["kernels"][0].update(check="skipped", rmse=None, relative_error=None)
            cell["kernels"][-1].update(rmse=None, relative_error=None)
        pool = self.pool(paper)
        rmse = {series.kernel: dict(series.points) for series in next(paper_charts.accuracy(pool)).series}
        self.assertEqual(rmse["stage3/ilp-paper"][10], math.inf)
        self.assertEqual(list(rmse["stage1"]), [0, 100])
        errors = dict(next(paper_charts.input_tables(pool)).lines)
        self.assertEqual(errors["stage3/ilp-paper *"], "NaN")
        self.assertNotIn("stage1", errors)

    def test_no_two_kernels_share_a_colour_or_a_marker(self):
        self.assertEqual(len({look.colour for look in LOOKS.values()}), len(LOOKS))
        self.assertEqual(len({look.marker for look in LOOKS.values()}), len(LOOKS))
        self.assertEqual(look_of("stage3/ilp-paper:all"), LOOKS["stage3/ilp-paper"])
        self.assertNotIn(look_of("stage3/ilp-mine").colour, {look.colour for look in LOOKS.values()})

    def test_text_stays_text_in_the_csv(self):
        names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", 'a,"b"\nc']
        text = csv_text(self.pool(ladder(dict.fromkeys(names, 5), gpu="=cmd|' /C calc'!A0", scale=-1)))
        lines = list(csv.DictReader(io.StringIO(text)))
        wanted = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", 'a,"b" c']
        self.assertEqual([line["kernel"] for line in lines], wanted)
        self.assertEqual([lines[0][key] for key in ("card", "scale", "tflops")], ["'=cmd|' /C calc'!A0", "-1", "5"])


if __name__ == "__main__":
    unittest.main()
