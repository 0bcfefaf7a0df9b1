"""Download a few minutes of real speech in a language, from the start of its dev set in FLEURS.

FLEURS is by A. Conneau et al., Google, under CC BY 4.0.
"""

import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

import requests
import urllib3
from huggingface_hub import hf_hub_url

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_text
from nemo2onnx.core.languages import language_code
from nemo2onnx.export.checkpoint.fetch import TIMEOUT_SECONDS, fetch
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.speech.nemo_manifest import Row, manifest_line, read_manifest

REPOSITORY = "google/fleurs"
REVISION = "70bb2e84b976b7e960aa89f1c648e09c59f894dd"
MOST_LANGUAGES = 5
SECONDS = 150  # of speech in each language
# FLEURS' names for the languages of NVIDIA's multilingual models. English comes from LibriSpeech.
_NAMES = """ar_eg bg_bg cmn_hans_cn cs_cz da_dk de_de el_gr es_419 et_ee fi_fi fr_fr he_il hi_in hr_hr hu_hu it_it
    ja_jp ko_kr lt_lt lv_lv mt_mt nb_no nl_nl pl_pl pt_br ro_ro ru_ru sk_sk sl_si sv_se th_th tr_tr uk_ua vi_vn"""
SETS = {language_code(name): name for name in _NAMES.split()}


def fleurs_rows(languages: Iterable[str], downloads: Path, advice: str) -> list[Row]:
    """Return clips in the first few of `languages` that FLEURS has. They are kept in `downloads`."""
    rows = []
    for language in [name for name in languages if language_code(name) in SETS][:MOST_LANGUAGES]:
        name = SETS[language_code(language)]
        manifest = downloads / "fleurs" / REVISION / name / "manifest.jsonl"
        if not manifest.exists():
            _download(name, manifest, advice)
        rows += [replace(row, language=language) for row in read_manifest(manifest)]
    return rows


def _download(name: str, manifest: Path, advice: str) -> None:
    """Download one language's clips. The manifest is written last, so if it exists the clips are whole."""
    table = fetch(_url(name, "dev.tsv"), manifest.with_name("dev.tsv"), checksum=None, advice=advice)
    lines = []
    seconds = 0.0
    with _streamed(_url(name, "audio/dev.tar.gz"), advice) as archive:
        # The table's columns are id, file, transcript, normalised transcript, characters, samples, gender.
        cells = (line.split("\t") for line in table.read_text("utf-8").splitlines())
        clips = {row[1]: (row[3], int(row[-2]) / SAMPLE_RATE) for row in cells if len(row) >= 7}
        for member in archive:
            file = PurePosixPath(member.name).name
            if member.isfile() and file in clips and (content := archive.extractfile(member)):
                manifest.with_name(file).write_bytes(content.read())
                text, duration = clips[file]
                lines.append(manifest_line({"audio_filepath": file, "duration": duration, "text": text}))
                if (seconds := seconds + duration) >= SECONDS:
                    break
    if not lines:
        raise UserError(f"FLEURS' {name} holds none of the clips that {table} lists. Delete that file.\n{advice}")
    write_text(manifest, b"".join(lines).decode())


@contextmanager
def _streamed(url: str, advice: str) -> Iterator[tarfile.TarFile]:
    """Open a remote archive as a stream. It has some 200 MB, and only the part that is read is downloaded."""
    try:
        with requests.get(url, headers={"Accept-Encoding": "identity"}, stream=True, timeout=TIMEOUT_SECONDS) as reply:
            reply.raise_for_status()
            with tarfile.open(fileobj=reply.raw, mode="r|gz") as archive:
                yield archive
    except (requests.RequestException, urllib3.exceptions.HTTPError, tarfile.TarError, zlib.error, ValueError) as error:
        raise UserError(f"Cannot download {url}: {error}. Run again.\n{advice}") from error


def _url(name: str, file: str) -> str:
    return hf_hub_url(REPOSITORY, f"data/{name}/{file}", repo_type="dataset", revision=REVISION)
