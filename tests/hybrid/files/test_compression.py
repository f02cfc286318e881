"""A compressed file gives all of its graph, or an error."""

import bz2
import gzip
import lzma

import pyarrow as pa
import pytest
from support import edges_of

import gimv
from gimv._files import streams
from gimv._files.locations import locate
from gimv._files.streams import DamageError, open_stream

CHECKED = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
ALL = CHECKED | {"zst": lambda data: pa.compress(data, "zstd", asbytes=True)}
FIRST, SECOND = b"1 2\n", b"2 3\n"


@pytest.fixture
def unpack(tmp_path):
    def unpack(content):
        (tmp_path / "packed").write_bytes(content)
        try:
            with open_stream(locate(str(tmp_path / "packed"))[0]) as stream:
                return stream.read(1 << 20)
        except DamageError:
            return None

    return unpack


@pytest.mark.parametrize("name", CHECKED)
@pytest.mark.parametrize("zeros", [0, 4, 100_000])
def test_streams_are_joined_across_padding(read, name, zeros):
    parts = [CHECKED[name](part) + bytes(zeros) for part in (FIRST, b"", SECOND)]
    assert edges_of(read(b"".join(parts))) == [(1, 2), (2, 3)]


@pytest.mark.parametrize("name", ALL)
def test_a_cut_within_a_later_stream_is_noticed(unpack, name):
    first, second = ALL[name](FIRST), ALL[name](SECOND)
    assert unpack(first + ALL[name](b"") + second) == FIRST + SECOND
    assert {unpack(first + second[:end]) for end in range(1, len(second))} == {None}


@pytest.mark.parametrize("name", CHECKED)
def test_damage_to_a_later_stream_never_leaves_a_part(unpack, name):
    first, second = CHECKED[name](FIRST), CHECKED[name](SECOND)
    for place, byte in enumerate(second):
        damaged = second[:place] + bytes([byte ^ 16]) + second[place + 1 :]
        assert unpack(first + damaged) in (None, FIRST + SECOND)


def test_zstd_is_written_as_one_stream_that_arrow_reads(read, tmp_path):
    gimv.convert(read(FIRST + SECOND), tmp_path / "out.csv.zst")
    assert pa.input_stream(str(tmp_path / "out.csv.zst")).read() == b"source,target\n1,2\n2,3\n"
    assert (tmp_path / "out.csv.zst").read_bytes().count(b"\x28\xb5\x2f\xfd") == 1


def flipped(content, place, bit):
    return content[:place] + bytes([content[place] ^ bit]) + content[place + 1 :]


@pytest.mark.parametrize("line", [0, 3, 1000])
def test_a_flipped_bit_that_spoils_a_line_is_blamed_on_damage(read, line):
    """Level 0 leaves the text as it is. The checksum comes several pieces later."""
    packed = gzip.compress(FIRST * line + SECOND + FIRST * 4_000_000, compresslevel=0)
    with pytest.raises(gimv.InputError, match=r"a\.gz: the file is damaged .*CRC"):
        read(flipped(packed, packed.index(SECOND) + 1, 32), "a.gz")


def test_a_flipped_bit_in_the_first_bytes_is_blamed_on_damage(read):
    with pytest.raises(gimv.InputError, match=r"a\.gz: the file is damaged"):
        read(flipped(gzip.compress(FIRST), 0, 1), "a.gz")


def test_a_bad_line_in_a_sound_file_is_reported_as_it_is(read, monkeypatch):
    packed = gzip.compress(FIRST * 3 + b"4\n")
    with pytest.raises(gimv.InputError, match="line 4: expected 2 fields") as raised:
        read(packed)
    assert "damaged" not in str(raised.value)
    monkeypatch.setattr(streams, "CHECK_SECONDS", -1)
    with pytest.raises(gimv.InputError, match=r"line 4: expected 2 fields.*`gzip -t`"):
        read(packed)
