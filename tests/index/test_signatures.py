"""What version 1 hashes. The values are those of stored indexes: never edit them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clipfeed import build_index
from clipfeed.options import option
from clipfeed.records.probing import VIDEO, latent_probe
from clipfeed.sources.files import file_job
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.signatures import (
    cache_name,
    frames_signature,
    member_signature,
    parquet_signature,
    shard_signature,
    video_signatures,
)
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import quoted
from tests.index.seams import job_of_shard

FILE = Entry("/data/it's é\\\udcff.mp4", 1234, "17")
TEXT, JSON = Entry("/data/a.txt", 5, '"etag"'), Entry("/data/'a\".json", 6, "18")


def name_of(sources, record=SourceOptions, **options):
    return cache_name(sources, record(**options).changed(record))


def test_the_signatures_of_files():
    texts = SourceOptions().texts
    assert file_job("k", FILE, VIDEO, None, [], texts).signature == -3674271363592014190
    assert file_job("k", FILE, VIDEO, None, [TEXT], texts).signature == -2744466499066543464
    assert (
        file_job("k", FILE, latent_probe("TCHW"), TEXT, [TEXT, JSON], ["description"]).signature
        == -4538461957299665476
    )
    assert file_job("k", FILE, latent_probe(np.str_("CTHW")), None, (), ()).signature == -7941587106077136729


def test_a_manifests_files_have_the_same():
    signature = file_job("k", FILE, VIDEO, None, (), ()).signature
    assert video_signatures({FILE.location: (1234, 17)}) == {FILE.location: signature}


def test_the_signatures_of_shards():
    assert job_of_shard("k", FILE, SourceOptions()).signature == 6065721938790386297
    options = SourceOptions(latents=True, latent_layout="TCHW", text_column="My Text")
    assert job_of_shard("k", FILE, options).signature == -7521574967892283269


def test_a_file_without_a_stamp_is_never_current():
    assert len({file_job("k", FILE._replace(stamp=""), VIDEO, None, (), ()).signature for _ in range(3)}) == 3


def test_the_names_of_cached_indexes(lay_out):
    assert name_of(["s3://b/é"]) == "e1d12f5b5c34b441985802fcecde30e8"
    options = {"root": "s3://r", "text_column": "it's", "latents": True, "latent_layout": "TCHW"}
    assert name_of(["s3://b/a", "s3://b/c"], **options) == "47ee83c8de39050c831cd1b7740235bb"
    data = lay_out({"a.mp4": 5})
    assert Path(build_index(data).path).name == f"{name_of([str(data)])}.v3.arrow"


def test_a_new_option_renames_an_index_only_when_it_is_used():
    @dataclass(kw_only=True)
    class Later(SourceOptions):
        novelty: int = option(3, "")

    assert name_of(["a"]) == name_of(["a"], Later) != name_of(["a"], Later, novelty=4)


@given(st.text(st.sampled_from("'\"\\\n\t\0\x7f\xe9\udc80\U0001f600") | st.characters()))
def test_any_name_is_quoted_as_the_first_release_did(name):
    assert quoted(name) == ascii(name)


def test_the_signatures_that_version_2_adds():
    def hashed(text):
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)

    file, entry = Entry("/a", 1, "2"), "Entry(location='/a', size=1, stamp='2')"
    for found, text in [
        (parquet_signature(file, "v", ["t"]), f"('examine_parquet', ({entry}, 'v', ('t',)))"),
        (member_signature(file, "m", ""), f"('examine_member', ({entry}, 'm', ''))"),
        (frames_signature("/f", [file], 12.5), f"('examine_frames', ('/f', ({entry},), '12.5'))"),
        (shard_signature(file, False, "", (), "gbk"), f"('examine_shard', ({entry}, False, '', (), 'gbk'))"),
    ]:
        assert found == hashed(text)
