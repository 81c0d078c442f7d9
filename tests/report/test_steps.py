"""What the charts of ./run steps are given."""

import unittest

import made_up
from scratch import ScratchTest

from report import ROOT, step_charts
from report.charts import Bar
from report.sections import sections
from report.style import STAGE_OF_STEP


def texts_of(chart):
    return {bar.label: bar.text for bar in chart.bars if isinstance(bar, Bar)}


class Steps(ScratchTest):
    def test_each_step_has_the_stage_of_its_folder(self):
        self.assertEqual(
            STAGE_OF_STEP, {file.stem: file.parent.name[:6] for file in ROOT.glob("stage*/[0-9][0-9]_*.cu")}
        )

    def test_a_gain_is_over_the_step_that_it_starts_from(self):
        (chart,) = step_charts.rates(self.pool(made_up.steps()))
        texts = [texts_of(chart)[label] for label in ("03_mma", "06_repurposed_mma *", "08_wgmma")]
        self.assertEqual(texts, ["100", "270  (0.90× over 05)", "450  (1.50× over 05)"])

    def test_pooled_files_stand_by_stage_with_the_yardstick_last(self):
        own = made_up.steps({"01_mine": (5, None), "stage0": (6, "01_mine")})
        (chart,) = step_charts.rates(self.pool(own, made_up.steps(), made_up.steps({"01_textbook": (1, None)})))
        self.assertEqual(
            [getattr(bar, "kernel", bar) for bar in chart.bars],
            [
                *("Stage 0", "stage0"),
                *("Stage 2", "stage2", "stage2", "stage2"),
                *("Stage 3", "stage3", "stage3"),
                *("Other files", "plain", "plain"),
                *("The yardstick: the library's stage 3", "stage3/tlp"),
            ],
        )

    def test_gains_over_different_steps_are_not_pooled(self):
        runs = [("03_mma", 20), ("05_async", 200), ("05_async", 100)]
        pool = self.pool(*(made_up.steps({start: (rate, None), "attention": (400, start)}) for start, rate in runs))
        self.assertEqual(texts_of(next(step_charts.rates(pool)))["attention"], "400  (3.00× over 05)")

    def test_a_row_that_did_not_run_says_why(self):
        for document in (made_up.steps(), made_up.emulated_steps()):
            document["kernels"][3] = {"name": "mine", "check": "failed", "reason": "mine.cu:7: expected ';'"}
            document["kernels"][4] = {"name": "08_wgmma", "check": "skipped", "reason": "needs sm_90a; this is sm_75"}
            texts = texts_of(next(sections(self.pool(document))).charts[0])
            self.assertEqual(texts["mine"], "failed: mine.cu:7: expected ';'")
            self.assertEqual(texts["08_wgmma"], "skipped: needs sm_90a")

    def test_the_emulator_has_a_chart_for_each_count_that_is_not_all_zero(self):
        charts = {chart.title: chart for chart in next(sections(self.pool(made_up.emulated_steps()))).charts}
        self.assertEqual(len(charts), len(step_charts.COUNTS) - 1)
        self.assertEqual([bar.text for bar in charts["Bank conflicts"].bars[:2]], ["7,000", "0"])

    def test_steps_and_ladders_do_not_mix(self):
        ladders = [made_up.ladder(), made_up.ladder(gpu=made_up.T4), made_up.paper()]
        steps = [made_up.steps(), made_up.steps(gpu=made_up.T4), made_up.emulated_steps()]
        together = list(sections(self.pool(*ladders, *steps)))
        self.assertEqual(together[0], next(sections(self.pool(*steps))))
        self.assertEqual(together[1:], list(sections(self.pool(*ladders)))[1:])


if __name__ == "__main__":
    unittest.main()
