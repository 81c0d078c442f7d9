"""A class's own kernels are ranked by their speed over step 05."""

import unittest

import made_up
from scratch import ScratchTest

from report import ranking


def raced(rate, gpu=made_up.H100, steps=made_up.STEPS):
    return made_up.steps(steps | {"attention": (rate, None)}, gpu)


class Ranking(ScratchTest):
    def test_a_slow_card_can_win_and_a_wrong_kernel_has_no_place(self):
        wrong = raced(900)
        wrong["kernels"][-2]["check"] = "failed"
        pool = self.pool(raced(60), wrong, raced(330), raced(36, made_up.T4, {"05_async": (30, None)}))
        files = [run.name for run in pool.runs]
        (table,) = ranking.tables(pool)
        self.assertEqual(
            [(*line[:3], *line[4:6], line[7]) for line in table.lines],
            [
                ("1", files[3], made_up.T4, "05_async", "1.20×", "36.0"),
                ("2", files[2], made_up.H100, "05_async", "1.10×", "330"),
                ("3", files[0], made_up.H100, "–", "0.20×", "60.0"),
                ("–", files[1], made_up.H100, "–", "–", "–"),
            ],
        )

    def test_without_step_05_each_card_has_its_own_order(self):
        first = {"01_textbook": (1, None)}
        pool = self.pool(raced(50, steps=first), raced(70, steps=first), raced(9, made_up.T4, first), raced(30))
        found = {table.title.partition(",")[0]: [line[5::2] for line in table.lines] for table in ranking.tables(pool)}
        due = {made_up.H100: [["–", "70.0"], ["–", "50.0"]], made_up.T4: [["–", "9.00"]]}
        self.assertEqual(found, due | {"All cards": [["0.10×", "30.0"]]})

    def test_each_timing_has_its_own_order_and_tuning_does_not_change_a_students_kernel(self):
        pool = self.pool(raced(50), raced(60) | {"tuned_tiles": "stage2 64"}, raced(70) | {"timing": "burst"})
        found = {table.title.partition(":")[0]: [line[7] for line in table.lines] for table in ranking.tables(pool)}
        self.assertEqual(found, {"All cards, sustained": ["60.0", "50.0"], "All cards, burst": ["70.0"]})

    def test_a_step_that_the_card_cannot_run_is_not_beaten(self):
        t4 = raced(500, made_up.T4)
        wgmma = next(kernel for kernel in t4["kernels"] if kernel["name"] == "08_wgmma")
        wgmma.update(check="skipped", seconds=None, tflops=None)
        (table,) = ranking.tables(self.pool(t4, raced(60, made_up.T4)))
        self.assertEqual([line[4] for line in table.lines], ["05_async", "–"])

    def test_one_file_or_the_steps_alone_have_no_ranking(self):
        for documents in ([raced(50)], [made_up.steps(), made_up.steps(gpu=made_up.T4)]):
            self.assertEqual([*ranking.tables(self.pool(*documents))], [])


if __name__ == "__main__":
    unittest.main()
