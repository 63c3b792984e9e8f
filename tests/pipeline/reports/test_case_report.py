"""The page that `verify --report` writes."""

import base64
import hashlib
import math
import re
import shutil
from dataclasses import replace

import pytest

from ivkit.pipeline import Verifier, write_case_report


@pytest.fixture(scope="module")
def model(demo_run):
    return Verifier.load(demo_run / "model.npz")


@pytest.fixture(scope="module")
def files(strangers):
    return sorted(strangers.rglob("*.wav"))


def test_it_holds_the_evidence_and_its_basis_and_no_decision(ivkit, demo_run, model, files, tmp_path):
    known, report = shutil.copy(files[0], tmp_path / "R&D's {{ take }}.wav"), tmp_path / "case.html"
    repeat = shutil.copy(files[0], tmp_path / "again.wav")
    assert not ivkit(
        "verify", demo_run / "model.npz", "--enroll", known, repeat, "--test", files[1], "--report", report
    ).status
    page = report.read_text()
    for text in ("Same speaker", "Reference population", "Cllr", "Bounds of log10 LR", "ivkit adapt", "synthetic"):
        assert text in page
    assert f"{model.verify(files[:1], files[1]) / math.log(10):+.2f}" in page
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() in page for path in (*files[:2], demo_run / "model.npz"))
    assert "R&amp;D&#39;s {{ take }}.wav" in page
    assert re.search("Repeat, not used.*again.wav", page)
    assert b"This case" in base64.b64decode(re.search('base64,([^"]*)', page)[1])
    assert not re.search("decision|threshold|prior", page.replace(str(tmp_path), ""))


@pytest.mark.parametrize(
    ("llr", "text"),
    [
        (math.log(12.3), "12 times as probable if they are of the same speaker as if"),
        (-math.log(4), "4 times as probable if they are of different speakers as if"),
        (-0.01, "equally probable"),
    ],
)
def test_the_ratio_is_put_into_words(model, files, tmp_path, llr, text):
    finding = replace(model.compare(files[:1], files[1]), score=llr)
    write_case_report(tmp_path / "case.html", model, finding)
    assert text in (tmp_path / "case.html").read_text()


def test_no_ratio_is_given_without_support_or_for_a_recording_against_itself(model, files, tmp_path):
    for finding in (replace(model.compare(files[:1], files[1]), support=0.0), model.compare(files[:1], files[0])):
        write_case_report(tmp_path / "case.html", model, replace(finding, cautions=[*finding.cautions, "<b>"]))
        page = (tmp_path / "case.html").read_text()
        assert ("None can be given" in page, "times as probable" in page, "<b>" in page) == (True, False, False)


def test_it_does_not_replace_a_recording(ivkit, demo_run, files, tmp_path):
    known = shutil.copy(files[0], tmp_path / "known.wav")
    assert ivkit("verify", demo_run / "model.npz", "--enroll", known, "--test", files[1], "--report", known).status == 2
    assert known.read_bytes() == files[0].read_bytes()
