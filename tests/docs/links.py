"""Whether a page's links lead anywhere on GitHub, and whether the names beside them exist. No address is fetched."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pages import files_of, render

SOURCE = (".h", ".cpp", ".cuh", ".cu", ".py")


def slug(heading):
    """GitHub keeps letters, digits, _ and -, and makes each space a -."""
    kept = ("Ll", "Lm", "Lo", "Lu", "Mc", "Mn", "Nd", "Nl", "Pc")
    return "".join(c for c in heading.lower() if c in " -" or unicodedata.category(c) in kept).replace(" ", "-")


def anchors_of(page):
    anchors = {tag.get("id") or tag["name"] for tag in render(page).select("[id], a[name]")}
    seen = Counter()
    for heading in render(page).select("h1, h2, h3, h4, h5, h6"):
        name = slug(heading.text)
        anchors.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return anchors


def has_anchor(root, target, anchor):
    shown = target / "README.md" if target.is_dir() else target
    if shown not in files_of(root):
        return False
    if shown.suffix == ".md":
        return anchor in anchors_of(shown)
    lines = re.fullmatch(r"(?:L\d+-)?L(\d+)", anchor)
    return lines is not None and int(lines[1]) <= len(shown.read_bytes().splitlines())


def addresses_in(element):
    """Those within the repository."""
    addresses = [tag.get("href") or tag.get("src") or "" for tag in element.select("[href], [src]")]
    addresses += [choice.split()[0] for tag in element.select("[srcset]") for choice in tag["srcset"].split(",")]
    return [address for address in map(urlsplit, addresses) if not address.scheme and not address.netloc]


def target_of(root, page, address):
    path = unquote(address.path) or page.name
    return Path(os.path.normpath(root / path[1:] if path.startswith("/") else page.parent / path))


def broken_links(root, page):
    for address in addresses_in(render(page)):
        target = target_of(root, page, address)
        if not target.is_relative_to(root) or not any(file.is_relative_to(target) for file in files_of(root)):
            yield f"{address.geturl()}: no such file"
        elif address.fragment and not has_anchor(root, target, unquote(address.fragment)):
            yield f"{address.geturl()}: no such anchor"


def missing_names(root, page):
    """Beside a link to source, `a()`, `a_b` and `A::b` must be in the source that is linked or in the page's folder."""
    nearby = [file for file in files_of(root) if file.parent == page.parent]
    for passage in render(page).select("p, li, tr"):
        targets = [target_of(root, page, address) for address in addresses_in(passage)]
        if not any(target.suffix in SOURCE for target in targets):
            continue
        files = [file for file in targets + nearby if file.suffix in SOURCE and file.is_file()]
        words = {word for file in files for word in re.findall(r"\w+", file.read_text(encoding="utf-8"))}
        for name in (code.text for code in passage.select("code")):
            is_a_name = re.fullmatch(r"[\w:]+(\(\))?", name) and re.search(r"\(|_|::", name)
            if is_a_name and not words.issuperset(re.findall(r"\w+", name)):
                yield f"{name}: not in the source that is linked beside it"
