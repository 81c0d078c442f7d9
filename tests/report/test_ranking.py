"""A class's own kernels are ranked card by card."""

import unittest

import made_up
from scratch import ScratchTest

from report import ranking


def raced(rate, gpu=made_up.H100):
    return made_up.steps(made_up.STEPS | {"attention": (rate, None)}, gpu)


class Ranking(ScratchTest):
    def test_each_card_has_its_own_order_and_a_wrong_kernel_has_no_place(self):
        wrong = raced(900)
        wrong["kernels"][-2]["check"] = "failed"
        pool = self.pool(raced(50), wrong, raced(320), raced(60, made_up.T4))
        files = [run.name for run in pool.runs]
        h100, t4 = ranking.tables(pool)
        self.assertEqual(
            [(line[0], line[1], line[3], line[5]) for line in h100.lines],
            [("1", files[2], "05_async", "320"), ("2", files[0], "–", "50.0"), ("–", files[1], "–", "–")],
        )
        self.assertTrue(t4.title.startswith(made_up.T4))
        self.assertEqual([line[:2] for line in t4.lines], [["1", files[3]]])

    def test_each_timing_has_its_own_order_and_tuning_does_not_change_a_students_kernel(self):
        pool = self.pool(raced(50), raced(60) | {"tuned_tiles": "stage2 64"}, raced(70) | {"timing": "burst"})
        found = {table.title.partition(":")[0]: [line[5] for line in table.lines] for table in ranking.tables(pool)}
        self.assertEqual(found, {f"{made_up.H100}, sustained": ["60.0", "50.0"], f"{made_up.H100}, burst": ["70.0"]})

    def test_a_step_that_the_card_cannot_run_is_not_beaten(self):
        t4 = raced(500, made_up.T4)
        wgmma = next(kernel for kernel in t4["kernels"] if kernel["name"] == "08_wgmma")
        wgmma.update(check="skipped", seconds=None, tflops=None)
        (table,) = ranking.tables(self.pool(t4, raced(60, made_up.T4)))
        self.assertEqual([line[3] for line in table.lines], ["05_async", "–"])

    def test_one_file_or_the_steps_alone_have_no_ranking(self):
        for documents in ([raced(50)], [made_up.steps(), made_up.steps(gpu=made_up.T4)]):
            self.assertEqual([*ranking.tables(self.pool(*documents))], [])


if __name__ == "__main__":
    unittest.main()
