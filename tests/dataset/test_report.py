import base64
import io
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import image_bytes, put, put_images, require, run_job, snapshot
from tests.support.cases import CASES
from transforms.stages.publish import transform as publish
from transforms.storage.local import LocalStore

HOSTILE = '"><img src=x onerror="document.title=\'ran\'"><script>&amp;'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html.read_text() if isinstance(html, Path) else html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def pictures(self):
        urls = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [Image.open(io.BytesIO(base64.b64decode(url.partition(";base64,")[2]))) for url in urls]


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    """Markup in a label, a file name and a reject, with a duplicate across splits whose labels conflict."""
    folder = tmp_path_factory.mktemp("untidy")
    names = [f"{split}/{kind}/{n}.png" for split in ("train", "test") for kind in ("cat", HOSTILE) for n in range(2)]
    put_images(folder / "in", [*names, "train/owl/\udcff<b>.png"])
    shutil.copy(folder / "in/train/cat/0.png", folder / f"in/test/{HOSTILE}/copy\udcfe.png")
    put(folder / "in/train/cat/<script>.jpg", "")
    run_job("images", input=folder / "in", output=folder / "out", max_rejects=1, workers=1)
    return folder / "out/report.html"


def test_the_page_tells_all_and_text_stays_text(untidy):
    page = Page(untidy)
    for text in (HOSTILE, "train/cat/<script>.jpg", "across splits, label conflict", "2 (40.0%)", "none", "empty"):
        assert text in page.texts
    assert len(page.pictures) == 10 + 2  # the samples, and the two copies side by side
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    assert not any(name.startswith("on") for _, attributes in page.tags for name in attributes)
    assert not re.search(r"https?:|url\(|@import", untidy.read_text())


@pytest.mark.parametrize("form", ["tfrecord", "png"])
def test_a_mask_tints_its_image_in_the_legends_colour(build, tmp_path, form):
    put(tmp_path / "in/class_dict.csv", "name,r,g,b\nVoid,0,0,0\nRoad,9,9,9\nSky,200,9,9\n")
    mask = np.zeros((400, 640, 3), np.uint8)
    mask[:100] = (200, 9, 9)
    for name, image in (
        ("train", Image.new("RGB", (640, 400), (100, 100, 100))),
        ("train_labels", Image.fromarray(mask)),
    ):
        (tmp_path / "in" / name).mkdir()
        image.save(tmp_path / "in" / name / "a.png")
    html = (build("segmentation", tmp_path / "in", format=form) / "report.html").read_text()
    [(colour, name)] = re.findall(r'<li><i style="background:#(\w+)"></i>(\w+)', html)
    picture, _ = Page(html).pictures  # it is shown again as a blank image
    assert (name, picture.size) == ("Sky", (320, 200))
    assert np.allclose(picture.getpixel((160, 45)), 0.45 * 100 + 0.55 * np.array(list(bytes.fromhex(colour))), atol=4)
    assert np.allclose(picture.getpixel((160, 56)), 100, atol=4)
    assert {"25.0%", "75.0%"} <= set(Page(html).texts)


def test_the_page_does_not_grow_with_the_data(build, tmp_path):
    pages = []
    for count in (45, 150):
        put_images(tmp_path / str(count), [f"class{n // 2:03}/{n}.png" for n in range(2 * count)])
        for n in range(count):
            put(tmp_path / f"{count}/class000/empty{n}.png", "")
            put(tmp_path / f"{count}/class001/copy{n}.png", image_bytes(n // 2))
        pages.append(Page(build("images", tmp_path / str(count), split="train=1.0", max_rejects=count) / "report.html"))
    assert len(pages[0].tags) == len(pages[1].tags)


def test_an_image_that_was_not_verified_may_fail_to_decode(build, tmp_path):
    put(tmp_path / "in/cat/cut.jpg", image_bytes(0, (300, 300), "JPEG")[:9000] + b"\xff\xc4\0\0\xff\xd9")
    page = Page(build("images", tmp_path / "in", split="train=1.0", no_verify=True) / "report.html")
    assert any(text.startswith("Does not decode") for text in page.texts)


def test_a_retry_of_publishing_finds_shards_that_were_moved(build, tmp_path, monkeypatch):
    source, first_try = put_images(tmp_path / "in", [f"cat/{n}.png" for n in range(4)]), publish._begin
    expected, move_many = snapshot(build("images", source)), LocalStore.move_many

    def die_after_one(store, moves):
        move_many(store, moves[:1])
        if len(moves) > 1:
            raise InterruptedError

    def with_a_retry(*arguments):
        with monkeypatch.context() as patch, pytest.raises(InterruptedError):
            patch.setattr(LocalStore, "move_many", die_after_one)
            publish._move_and_commit((arguments[1], first_try(*arguments)))
        put(tmp_path / "retried", "")
        return first_try(*arguments)

    monkeypatch.setattr(publish, "_begin", with_a_retry)
    assert snapshot(build("images", source)) == expected
    assert (tmp_path / "retried").exists()


def in_chromium(page, folder):
    """The page's DOM once it has loaded, a screenshot, and the console's messages."""
    browser = require(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={folder / 'profile'}"]
    flags += ["--enable-logging=stderr", "--window-size=1120,1400", f"--screenshot={folder / 'shot.png'}", "--dump-dom"]
    result = subprocess.run([browser, *flags, page.as_uri()], capture_output=True, text=True, check=True, timeout=600)
    messages = [line for line in result.stderr.splitlines() if ":CONSOLE" in line]
    return Page(result.stdout), Image.open(folder / "shot.png").convert("RGB"), messages


@pytest.mark.cluster
def test_chromium_runs_nothing_and_fetches_nothing(untidy, tmp_path):
    dom, _, messages = in_chromium(untidy, tmp_path)
    assert HOSTILE in dom.texts
    assert "ran" not in dom.texts
    assert messages == []
    # The page's policy blocks and logs any request, so that silence means that none was tried.
    spoiled = put(tmp_path / "spoiled.html", untidy.read_text().replace("<body>", '<body><img src="other.png">'))
    assert "Content Security Policy" in " ".join(in_chromium(spoiled, tmp_path)[2])


@pytest.mark.cluster
@pytest.mark.parametrize("job", CASES)
def test_chromium_draws_every_jobs_report(job, tmp_path):
    run_job(job, **CASES[job](tmp_path / "data"), output=tmp_path / "out", workers=1)
    dom, screenshot, messages = in_chromium(tmp_path / "out/report.html", tmp_path)
    assert {"Splits", "Samples", "Rejects", "Vocabularies", "Schema"} <= set(dom.texts)
    assert messages == []
    colours = {colour: count for count, colour in screenshot.getcolors(1 << 24)}
    assert colours[(0x2F, 0x6F, 0xDB)] > 1000  # the bars of the splits
    assert bool(dom.pictures) == (job in ("images", "pages", "segmentation", "detection"))
