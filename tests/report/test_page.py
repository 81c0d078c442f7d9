"""The command and its page. FLASHLADDER names the built program."""

import base64
import io
import os
import shutil
import subprocess
import sys
import unittest
from contextlib import redirect_stderr, redirect_stdout
from html.parser import HTMLParser
from unittest import mock
from xml.etree import ElementTree

import made_up
from scratch import ScratchTest, require_matplotlib

from report import ROOT, command, measure
from report.style import LOOKS


class Page(HTMLParser):
    """Its tags, its text, its links, and for each section the parsed SVG of its charts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links, self.charts = set(), "", [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "section":
            self.section = self.charts[attributes["id"]] = []
        if tag == "img":
            self.section.append(ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2])))

    def handle_data(self, data):
        self.text += data


class Command(ScratchTest):
    def report(self, *words):
        self.output, self.said = self.folder / "page.html", io.StringIO()
        with redirect_stderr(self.said), redirect_stdout(io.StringIO()):
            return command.main(["--output", str(self.output), *map(str, words)])

    def test_the_page_has_every_figure_and_needs_no_other_file(self):
        documents = [made_up.ladder(), made_up.ladder(gpu=made_up.T4, factor=0.1), made_up.sweep(), made_up.peers()]
        for i, document in enumerate([*documents, made_up.paper(), made_up.model(), made_up.steps()]):
            self.save(f"{i}.json", document)
        words = [ROOT / "run", "report", ".", "--csv", "rows.csv"]
        self.save("report.py", b"raise SystemExit('a file of the same name')")
        subprocess.run(words, cwd=self.folder, env=os.environ | {"PYTHON": sys.executable}, check=True)

        page = Page(self.folder / "report.html")
        counts = {"the-ladder": 2, "cards-compared": 1, "throughput": 1, "memory": 1, "roofline": 1, "peers": 1}
        counts |= {"tensorizing": 1, "ablation": 1, "vector-interval": 1, "timeline": 1, "accuracy": 3, "the-steps": 1}
        self.assertEqual(
            {name: len(charts) for name, charts in page.charts.items()}, counts | {"models": 0, "files": 0}
        )
        self.assertTrue(all(link.startswith(("data:", "#")) for link in page.links))
        self.assertIn("out of memory", page.text)
        self.assertEqual(base64.b64decode(page.links[-1].partition(",")[2]), (self.folder / "rows.csv").read_bytes())
        for name in ("the-ladder", "cards-compared", "throughput", "roofline", "ablation", "timeline"):
            self.assertIn(LOOKS["stage3/tlp"].colour, ElementTree.tostring(page.charts[name][0], "unicode"), name)

    def test_text_stays_text(self):
        card, name = "<script>alert(1)</script> &amp; $\\nope$", '_"><i>$x^$ 核 1.23456'
        ladders = [made_up.ladder({name: 5, "a\0\ud800": 6}, gpu=card, seq=seq) for seq in (512, 1024)]
        self.assertEqual(self.report(self.save("<u>.json", ladders[0]), self.save("b.json", ladders[1])), 0)
        page = Page(self.output)
        self.assertFalse(page.tags & {"script", "i", "u"})
        for text in (card, name, "<u>.json"):
            self.assertIn(text, page.text)
        for chart in page.charts["the-ladder"] + page.charts["throughput"]:
            self.assertLessEqual({f"{card}, sustained", name, "a\ufffd\ufffd"}, set(chart.itertext()))

    def test_a_file_that_was_cut_short_is_a_note_on_the_page(self):
        whole = self.save("ada.json", made_up.ladder(gpu="NVIDIA RTX 5000 Ada Generation Laptop GPU with Max-Q Design"))
        self.assertEqual(self.report(whole, self.save("bob.json", whole.read_bytes()[:100])), 0)
        page = Page(self.output)
        for text in (self.said.getvalue(), page.text):
            self.assertRegex(text, r"Left out: .*bob\.json is not JSON, or is damaged")
        self.assertIn("sustained", "".join(page.charts["the-ladder"][0].itertext()))

    def test_a_refusal_is_one_line_and_loses_nothing(self):
        good, future = self.save("good.json", made_up.ladder()), self.save("future.json", {"schema": 2})
        self.save("page.html", b"")
        for _ in range(2):
            self.assertEqual(self.report(good, "--csv", self.folder / "rows.csv"), 0)
        self.save("k.cu", b"// an evening's work")
        self.save("trace.html", b"<!doctype html>\n<title>Trace</title>")
        self.save("marks.csv", b"student,points\n")
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        cases = [
            ([future], "future.json has schema 2"),
            *(([good, "--output", self.folder / n], "would be lost") for n in ("future.json", "k.cu", "trace.html")),
            ([good, "--csv", self.folder / "marks.csv"], "would be lost"),
            ([good, "--output", self.folder / "new.cu"], "ends in .html"),
            ([good, "--csv", self.output], "named twice"),
            (["--output", self.folder / "no/page.html"], "cannot write"),
            ([good, "--docs"], "take no files"),
            ([good, "--backend", "gpu"], "only when no files"),
            (["--check"], "needs --docs"),
            (["--wat"], "unrecognized"),
        ]
        for words, cause in cases:
            with self.subTest(cause):
                self.assertEqual(self.report(*words), 2)
                self.assertRegex(self.said.getvalue(), rf"\Aflashladder: .*{cause}.*\n\Z")
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)

    def test_with_no_files_it_measures_and_keeps_the_results(self):
        shutil.copy(os.environ["FLASHLADDER"], self.folder / "run")
        steps = {f"ladder-{seq}": ["ladder", "--seq", str(seq), "--heads", "1"] for seq in (32, 64)}
        steps["refused"] = ["ladder", "--dim", "7"]
        with (
            mock.patch.multiple(measure, ON_GPU=steps, ON_EMULATOR=steps),
            mock.patch.object(command, "ROOT", self.folder),
        ):
            self.assertEqual(self.report(), 0)
        self.assertEqual(
            sorted(path.name for path in self.folder.glob("page-*/*")), ["ladder-32.json", "ladder-64.json"]
        )
        self.assertIn("did not finish", self.said.getvalue())
        self.assertEqual(len(Page(self.output).charts["memory"]), 1)


if __name__ == "__main__":
    require_matplotlib()
    unittest.main()
