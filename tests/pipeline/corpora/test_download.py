import hashlib
import io
import random
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from filelock import FileLock

from ivkit.pipeline.corpora import download, read_corpus

SPEAKERS = {subset: number for number, subset in enumerate(download.ARCHIVES)}


def archive_of(subset, *extra):
    speaker = SPEAKERS[subset]
    files = {
        "LibriSpeech/SPEAKERS.TXT": "".join(f"{number} | F | x\n" for number in SPEAKERS.values()).encode(),
        f"LibriSpeech/{subset}/{speaker}/1/{speaker}-1-0000.flac": random.Random(speaker).randbytes(200_000),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for member in extra:
            archive.addfile(member)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        mirror.requests.append((self.path, start))
        content = mirror.files.get(self.path)
        start = start if mirror.ranges else 0
        if content is None or start >= len(content):
            return self.send_error(416 if content else 404)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start:][: mirror.cuts.pop(0) if mirror.cuts else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(monkeypatch, ivkit, tmp_path):
    """A server on loopback with small archives, whose checksums replace the published ones."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.cuts, server.ranges = {}, [], [], True
    server.root = tmp_path / "corpus"
    url = f"http://127.0.0.1:{server.server_port}"

    def publish(subset, content):
        entry = download.ARCHIVES[subset]
        server.files[f"/{entry.resource}/{subset}.tar.gz"] = content
        checksum = hashlib.new(entry.algorithm, content).hexdigest()
        monkeypatch.setitem(download.ARCHIVES, subset, entry._replace(checksum=checksum))

    for subset in SPEAKERS:
        publish(subset, archive_of(subset))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.publish = publish
    server.fetch = lambda *options: ivkit("download", "librispeech", server.root, "--mirror", url, *options)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_download_gives_a_root_that_can_be_read_and_fetches_nothing_twice(mirror):
    result = mirror.fetch()
    assert result.status == 0
    assert f"--data {mirror.root}" in result.out
    assert read_corpus(mirror.root).utterances.height == len(mirror.requests) == 4
    assert ("/31/train-clean-5.tar.gz", 0) in mirror.requests
    assert not list(mirror.root.rglob("*.tar.gz"))

    assert mirror.fetch("--subset", "train-clean-100").status == 0
    assert mirror.requests[4:] == [("/12/train-clean-100.tar.gz", 0)]


@pytest.mark.parametrize("ranges", [True, False])
def test_broken_connection_is_resumed(mirror, ranges):
    mirror.cuts, mirror.ranges = [150_000], ranges
    assert mirror.fetch().status == 0
    assert mirror.requests[1][0] == "/12/dev-clean.tar.gz"
    assert mirror.requests[1][1] > 100_000


def test_next_run_goes_on_from_the_bytes_received(mirror):
    mirror.cuts = [150_000] + [0] * (download.ATTEMPTS - 1)
    result = mirror.fetch()
    assert result.status == 2
    assert "again to resume" in result.err
    assert not (mirror.root / "dev-clean").exists()
    assert mirror.fetch().status == 0
    assert mirror.requests[download.ATTEMPTS][1] > 100_000


def test_whole_archive_from_a_stopped_run_is_used(mirror):
    content = mirror.files["/12/dev-clean.tar.gz"]
    (mirror.root / download.WORK_FOLDER).mkdir(parents=True)
    (mirror.root / download.WORK_FOLDER / "dev-clean.tar.gz").write_bytes(content)
    assert mirror.fetch().status == 0
    assert [start for path, start in mirror.requests if "dev-clean" in path] == [len(content)]


def test_archive_with_the_wrong_checksum_is_discarded(mirror):
    mirror.files["/12/dev-clean.tar.gz"] = b"<html>Please sign in</html>"
    result = mirror.fetch()
    assert result.status == 2
    assert "checksum" in result.err
    assert not list(mirror.root.rglob("dev-clean*"))


@pytest.mark.parametrize(
    "name",
    [
        "LibriSpeech/../../../outside",
        "{folder}/outside",
        "LibriSpeech/link",
        "LibriSpeech/..\\outside",
        "LibriSpeech/D:x",
    ],
)
def test_archive_cannot_write_outside_the_folder(mirror, tmp_path, name):
    member = tarfile.TarInfo(name.format(folder=tmp_path))
    if name.endswith("link"):
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
    mirror.publish("dev-clean", archive_of("dev-clean", member))
    result = mirror.fetch()
    assert result.status == 2
    assert "not a plain file" in result.err
    assert not (mirror.root / "dev-clean").exists()
    assert not list(tmp_path.rglob("outside"))


def test_missing_archive_unknown_subset_and_full_disk_are_named(mirror, monkeypatch):
    assert "'train-clean-99' is not" in mirror.fetch("--subset", "train-clean-99").err
    assert mirror.requests == []
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
        assert "Make room" in mirror.fetch().err
    mirror.files.clear()
    assert "404" in mirror.fetch().err


def test_second_download_into_the_same_folder_is_named(mirror):
    mirror.root.mkdir()
    with FileLock(mirror.root / f"{download.WORK_FOLDER}.lock"):
        assert "another download" in mirror.fetch().err
