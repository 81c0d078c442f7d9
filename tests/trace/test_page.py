"""The page of ./run trace in Chromium:  python3 test_page.py PROGRAM [unittest's flags]"""

import json
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path
from unittest import mock

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from tracing import PROGRAM, STEPS, STUDENT, InAFolder, changed

# Draws one instruction of each name, and returns what contradicts something else that the page knows.
CONTRADICTIONS = """
const found = [];
for (const block of BLOCKS) {
  showBlock(block);
  for (const i of new Map(block.inOrder.map((i) => [i.kind.name + i.onGlobal, i])).values()) choose(i);

  for (const i of block.inOrder) {
    if (i.isWait && i.awaits.some((other) => other.start >= i.end)) found.push(`${i.kind.name} ends too soon`);
    if (i.isBackground && !i.awaitedBy) found.push(`nothing waits for ${i.kind.name}`);
  }

  // The replayed shared memory must be there when it is read, and must hold what the tensor cores were given.
  for (const i of block.inOrder.filter((_, n) => n % 23 === 0)) {
    if (i.writesShared || i.footprint().length === 0) continue;
    const {view, states} = sharedMemoryAt(block, i);
    if (i.footprint().some(({offset}) => states[offset] !== WRITTEN)) found.push(`${i.kind.name} reads nothing`);
    if (i.action !== "wgmma") continue;
    const [depth, columns, , b] = i.operands.product, type = i.isFp8 ? TYPES.e4m3 : TYPES.half;
    const differs = (n) =>
      type.read(view, i.operandOffset("b", Math.floor(n / columns), n % columns)) !== TYPES.half.read(blob(b), 2 * n);
    if (range(depth * columns).some(differs)) found.push(`B of ${i.kind.name} is not in shared memory`);
  }
}
return found;
"""


def setUpModule():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ["--headless", "--no-sandbox", "--window-size=1500,1000"]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    Page.browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    unittest.addModuleCleanup(Page.browser.quit)


class Page(InAFolder):
    def open(self, *arguments, status=0):
        self.trace(*arguments, status=status)
        self.browser.get("about:blank")
        self.browser.get(Path("trace.html").resolve().as_uri())

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])  # errors, and any request that the page's policy stops

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def click_line(self, code):
        self.browser.find_element("xpath", f"//div[contains(@class, 'active')][contains(., '{code}')]").click()

    def matrix(self, selector):
        script = """return [...document.querySelector(arguments[0]).rows].slice(1).map(
            (row) => [...row.querySelectorAll('td')].map((cell) => cell.querySelector('span')?.textContent))"""
        return self.browser.execute_script(script, selector)

    def described(self, name, row, col):
        """Walks to a cell with the arrows."""
        self.find(f"#grid-{name}").send_keys(Keys.UP * 16, Keys.LEFT * 16, Keys.DOWN * row, Keys.RIGHT * col)
        return self.find(".product .readout").text

    def test_every_step_draws_and_agrees_with_itself(self):
        self.assertEqual(len(STEPS), 16)
        for number, step in STEPS.items():
            with self.subTest(step.name):
                seq = "70" if number < 8 or number == 11 else "300"
                self.open(step, "--seq", seq, "--dim", "128" if number in (10, 14) else "64")
                self.assertEqual(self.browser.execute_script(CONTRADICTIONS), [])
                self.assertIn("dV are right" if number == 15 else "O is right", self.find("#verdict").text)

    def test_the_page_finds_the_conflicts_that_the_emulator_counts(self):
        for file, seq in [(STEPS[3], "100"), (STUDENT, "16")]:  # one block each
            problem = [file, "--batch=1", "--heads=1", "--dim=64", "--seq", seq]
            steps = [
                PROGRAM.with_name("flashladder_steps"),
                "steps",
                *problem,
                "--backend=emulator",
                "--one-shape",
                "--json",
                "-",
            ]
            (counts,) = json.loads(subprocess.run(steps, capture_output=True, check=True).stdout)["kernels"]
            self.open(*problem)
            script = "return shown.block.inOrder.filter((i) => i.usesBanks).map((i) => i.passes.conflicts)"
            conflicts = self.browser.execute_script(script)
            self.assertEqual((len(conflicts), sum(conflicts)), (counts["shared_accesses"], counts["bank_conflicts"]))

    def test_a_line_shows_its_ptx_and_its_sass(self):
        self.open(STEPS[5], "--seq=64")
        self.assertIn("no PTX and SASS: it needs nvcc", self.find("#details").text)
        with mock.patch.dict(os.environ, FLASHLADDER_NVCC="nvcc"):
            self.open(STEPS[5], "--seq=64")
        self.browser.find_element("xpath", "//div[contains(@class, 'compiled')][contains(., 'o[n][i] *= ')]").click()
        self.assertEqual(
            [re.search(r"\d+ (mul|FMUL)", text)[0] for text in self.texts(".listing p")], ["64 mul", "64 FMUL"]
        )
        self.click_line("mma_m16n8k16(o[strip][col / 8], ")  # the view stays open
        ptx, sass = (self.find(f".listing:nth-child({n}) pre").text for n in (1, 2))
        self.assertEqual(ptx.count("mma.sync.aligned.m16n8k16"), 32)
        self.assertIn("HMMA.16816.F32", sass)  # ptxas gives this line some of the next line's too

    def test_it_shows_the_wrong_rows_and_columns_of_o(self):
        wrong = "o[row * kDim + col] = (row % 16 == 3 && col == 20) ? __half(9.0F) :"
        self.open(changed(STUDENT, "o[row * kDim + col] =", wrong), "--seq=32", status=1)
        self.press("w")
        self.assertIn("O is wrong in 2 rows\nIn batch 0, head 0: rows 3, 19", self.find("#wrong").text)
        self.assertEqual(self.texts("#wrong .outside"), ["9"])
        self.find("#wrong-O").send_keys(Keys.DOWN, Keys.RIGHT * 4)
        self.assertIn("O[3][20] is 9, and should be", self.find("#wrong .readout").text)

    def test_the_banks_show_what_a_swizzle_does(self):
        self.open(STEPS[3], "--seq=64")
        self.assertIn("32 passes, 28 of them due to conflicts", self.find(".banks").text)
        self.assertEqual([row[:5] for row in self.matrix("#banks-grid")[:8]], [[str(n)] * 4 + [None] for n in range(8)])
        self.open(STEPS[4], "--seq=64")
        self.assertIn("4 passes, no conflict", self.find(".banks").text)
        self.assertEqual(self.matrix("#banks-grid")[0], [str(bank // 4) for bank in range(32)])

    def test_an_mma_shows_the_tile_that_ldmatrix_has_read_and_the_lane_of_each_element(self):
        self.open(STEPS[5], "--seq=64")
        self.find("#numbers").click()
        self.find("#unswizzled").click()
        q_tile = [row[:16] for row in self.matrix("#shared-grid")]
        self.press("m")
        self.assertEqual(self.matrix("#grid-A"), q_tile)
        self.assertRegex(self.described("A", 9, 11), r"A\[9\]\[11\] = .*, in the high half of a\[3\] of lane 5$")
        self.assertRegex(self.described("B", 12, 2), r"the low half of b1 of lane 10$")
        self.assertRegex(self.described("D", 10, 7), r"d\[3\] of lane 11$")

    def test_wmma_and_wgmma_show_their_products(self):
        for file, seq, width, holder in [
            (STUDENT, "16", 16, r"x\[5\] of lane 5"),
            (STEPS[8], "128", 128, r"d\[1\]\[1\] of lane 5"),
        ]:
            self.open(file, "--seq", seq)
            self.press("mm")
            a, b, c, d = ([[float(x) for x in row] for row in self.matrix(f"#grid-{name}")] for name in "ABCD")
            self.assertEqual((len(d), len(d[0])), (16, width))
            self.assertTrue(any(c[0]))
            for i, j in [(0, 0), (9, 3), (15, width - 1)]:
                self.assertAlmostEqual(d[i][j], c[i][j] + sum(a[i][k] * b[k][j] for k in range(16)), delta=0.15)
            self.assertRegex(self.described("D", 1, 11), holder)

    def test_an_fp8_step_opens_on_its_products_and_names_the_byte_of_each_element(self):
        self.open(STEPS[13], "--seq=128")
        self.click_line("wgmma_rs_e4m3(tile_sum")
        self.assertEqual(self.matrix("#grid-B"), [["1"] * 8] * 32)
        self.assertRegex(self.described("A", 9, 22), r"in byte 2 of a\[3\] of lane 5$")

    def test_it_opens_on_a_race_and_its_partner(self):
        self.open(changed(STUDENT, "    }\n    __syncthreads();", "    }\n    scores[0][lane / 2] = 0;"), status=1)
        self.assertIn("expf(scores[lane][key]", self.find("#source .chosen").text)
        fault, partner = self.texts(".evidence tr")
        self.assertIn("expf(scores[lane][key]", fault)
        self.assertIn("scores[0][lane / 2] = 0;", partner)
        self.assertNotEqual(self.texts("#shared-grid .clash"), [])
        self.press("f")
        self.assertIn("scores[0][lane / 2] = 0;", self.find("#source .chosen").text)

    def test_the_partner_of_a_race_may_be_a_copy_in_flight(self):
        self.open(changed(STEPS[5], "cp_async_wait<0>();", ""), status=1)
        fault, partner = self.texts(".evidence tr")
        self.assertIn("ldmatrix(", fault)
        self.assertRegex(partner, r"cp_async\(.*load_tile<.*>\(q_tile")
        self.assertNotEqual(self.texts("#shared-grid .in-flight.clash"), [])

    def test_a_gap_shows_where_a_copy_ends_and_the_next_begins(self):
        self.open(STEPS[5])
        script = """const {timeline} = shown, {top, flights} = timeline.rows[0];
            const y = top + timeline.rowHeight + 1, pen = timelineCanvas.getContext("2d");
            const pixels = pen.getImageData(0, y * devicePixelRatio, timelineCanvas.width, 1).data;
            const isDrawn = (x) => pixels[4 * x * devicePixelRatio + 3] > 0;
            const ends = flights[0].slice(0, -1).map(({end}) => Math.floor(timeline.xOf(end)));
            return ends.map((x) => [isDrawn(x - 5), isDrawn(x - 1)])"""
        ends = self.browser.execute_script(script)
        self.assertGreater(len(ends), 4)
        self.assertEqual(ends, [[True, False]] * len(ends))

    def test_it_opens_on_an_index_that_runs_out_of_its_array(self):
        self.open(changed(STUDENT, "key < 16", "key <= 16"), status=1)
        self.assertEqual(self.texts("#shared-grid .outside"), ["15"])
        self.assertEqual(self.texts(".lanes .bad"), ["15scores[16][0]"])

    def test_a_wrong_result_opens_on_the_first_mma_and_not_on_a_conflict(self):
        self.open(changed(STEPS[3], "ldmatrix(b, ", "ldmatrix_trans(b, "), "--seq=64", status=1)
        self.assertIn("mma_m16n8k16(s[", self.find("#source .chosen").text)

    def test_a_deadlock_shows_the_phase_in_which_nobody_arrives(self):
        self.open(changed(STEPS[9], "mbarrier_arrive(&shared.k_empty[slot(tile)])", "(void)0"), status=1)
        self.click_line("mbarrier_wait(&empty")
        self.assertRegex(self.find(".summary").text, r"(?s)phase 0 of shared.k_empty\[0\].*No thread has arrived")

    def test_the_keyboard_and_the_mouse_reach_every_view(self):
        self.open(STEPS[5], "--seq=64")
        for keys, expected in [
            (Keys.DOWN, "Warp 1 reads four 8 × 8 matrices from q_tile"),
            ("B", "Warp 1 waits in round 0 of the block's barrier"),
            (Keys.RIGHT, "Warp 1 starts copying 16 bytes for each lane from v to v_tile"),
            (Keys.LEFT * 2, "Warp 1 waits for all its committed groups of copies"),
        ]:
            self.press(keys)
            self.assertEqual(self.find("#details h2").text, expected)
        self.browser.refresh()
        self.assertEqual(self.find("#details h2").text, expected)

        self.press(Keys.TAB * 3, Keys.DOWN)  # past two buttons, to the source
        self.assertIn("__syncthreads();", self.find("#source .chosen").text)
        self.click_line("softmax<kHeadDim>(")
        self.assertIn("exchanges values", self.find("#details h2").text)
        canvas = self.find("canvas")
        corner = (canvas.size["width"] // 2 - 3, canvas.size["height"] // 2 - 3)
        ActionChains(self.browser).move_to_element_with_offset(canvas, *corner).click().perform()
        self.assertEqual(self.find("#details h2").text, "Warp 3 exchanges values between its lanes")
        self.press("?")
        self.assertTrue(self.find("#help").is_displayed())

    def test_it_follows_the_systems_theme_and_has_a_switch(self):
        self.open(STUDENT, "--seq=16")
        papers = []
        for scheme in ["dark", "light"]:
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            self.browser.refresh()
            papers.append(self.find("body").value_of_css_property("background-color"))
        self.find("#theme").click()
        papers.append(self.find("body").value_of_css_property("background-color"))
        self.assertEqual(papers, ["rgba(13, 17, 23, 1)", "rgba(255, 255, 255, 1)", "rgba(13, 17, 23, 1)"])

    def test_source_stays_text_however_it_was_saved(self):
        comment = "// </script><!--<script> <img src=x onerror=document.title=1> &amp; TRACE_AS_JSON Zoë"
        lines = [comment, *STUDENT.read_text(encoding="utf-8").splitlines()]
        Path("<b>&.cu").write_bytes(("\ufeff" + "\r\n".join(lines)).encode() + b" // caf\xe9")
        self.open("<b>&.cu", "--seq=16")
        self.assertEqual(self.texts("#source code"), [*lines[:-1], "} // caf\ufffd"])
        self.assertEqual((self.browser.title, self.texts("img")), ("<b>&.cu", []))
        self.assertIn("load_matrix_sync(a,", self.find("#source .chosen").text)


if __name__ == "__main__":
    unittest.main()
