"""What NumPy writes comes through a model unchanged, and NumPy reads what we write."""

import io
import zipfile

import numpy as np
import pytest

NAMES = {"?": "bool", "U3": "string", "S3": "string", "c8": "c64", "c16": "c128"}
NAMES |= {f"{kind}{size}": f"{kind}{size * 8}" for kind in "iuf" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)}


def echo(tc, element="f32"):
    return tc.write("echo.tcg", f"graph (x: {element}[..]) -> (y) {{ y = Identity(x) }}")


@pytest.mark.parametrize("code", NAMES)
@pytest.mark.parametrize("layout", ["<C", ">F"])
def test_every_type_and_layout(tc, code, layout):
    array = (np.arange(24).reshape(2, 3, 4) % 7 * 17).astype(layout[0] + code, order=layout[1])
    tc.ok("run", echo(tc, NAMES[code]), "--input", "x=" + tc.write("x.npy", array), "-o", "y.npz")
    want = array.astype(str if NAMES[code] == "string" else code)
    np.testing.assert_array_equal(tc.arrays("y.npz")["y"], want, strict=NAMES[code] != "string")


@pytest.mark.parametrize("array", [np.float32(3), np.zeros((0, 2), np.float32), np.array(["naïve", "", "図🙂"])])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(tc, array, save):
    save(tc.folder / "x.npz", x=array)
    tc.ok("run", echo(tc, "f32" if array.dtype == np.float32 else "string"), "--inputs", "x.npz", "-o", "y.npz")
    np.testing.assert_array_equal(tc.arrays("y.npz")["y"], array, strict=True)


def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (np.array([{}]), "pickle"),
        (np.zeros(2, "f4,i4"), "structured"),
        (header((2**40,)) + b"1234", "cut short"),
        (header((2**62, 2**62)), "too large"),
        (b"1,2,3\n", "not a .npy"),
    ],
    ids=["objects", "records", "truncated", "overflow", "text"],
)
def test_bad_arrays_are_refused(tc, content, word):
    line = tc.refuses("run", echo(tc), "--input", "x=" + tc.write("x.npy", content), "-o", "y.npz")
    assert "x.npy" in line and word in line


def test_an_archive_that_inflates_enormously_is_refused(tc):
    with zipfile.ZipFile(tc.folder / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header((2**38,)))
        archive.getinfo("x.npy").file_size += 2**40
    assert "inflate" in tc.refuses("run", echo(tc), "--inputs", "x.npz")


def test_a_damaged_archive_is_refused(tc):
    tc.write("x.npz", {"x": np.full(9, 1.5, np.float32)})
    whole = (tc.folder / "x.npz").read_bytes()
    for damaged in whole[:-30], whole.replace(np.float32(1.5).tobytes(), b"\0\0\0\0", 1):
        assert "x.npz" in tc.refuses("run", echo(tc), "--inputs", tc.write("x.npz", damaged))
