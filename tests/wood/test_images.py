import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from rasterio.io import MemoryFile

from timbercube.errors import InputError, LimitError
from timbercube.inference.wood.views import centre_square
from timbercube.inputs.images import files, photos
from timbercube.inputs.images.depths import eight_bit
from timbercube.inputs.images.photos import Listing, fingerprint
from timbercube.inputs.images.tables import read_declared, read_merges
from timbercube.reports.wood_sentences import collection_notes
from timbercube.training.wood.labels import labelled_photos

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")

GREY = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8)
RGB = np.dstack([GREY] * 3)


def decode(data, side):
    return files.decode(data, side).picture


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, kind, **options)
    return file.getvalue()


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize(
    "pixels",
    [
        GREY,
        RGB,
        np.dstack([RGB, np.full_like(GREY, 255)]),
        GREY.astype(np.uint16) * 257,
        (GREY / 255 * 4095).round().astype(np.uint16),
        Image.fromarray(GREY).convert("P"),
    ],
    ids=["grey", "rgb", "alpha", "16-bit", "12-bit", "palette"],
)
def test_every_pixel_format_gives_the_same_picture(pixels, kind):
    assert np.array_equal(decode(encoded(pixels, kind), 40), RGB)


def deep(pixels, driver="GTiff", **options):
    """Pillow writes no colours of over 8 bits."""
    height, width, count = pixels.shape
    with MemoryFile() as memory:
        with memory.open(driver, width, height, count, dtype=pixels.dtype, **options) as file:
            file.write(pixels.transpose(2, 0, 1))
        return memory.read()


COLOURS = np.dstack([GREY * 0.9, GREY[::-1] * 0.6, GREY * 0.2]).astype(np.uint8)


@pytest.mark.parametrize("driver", ["PNG", "GTiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("alpha", [False, True])
def test_colours_of_any_depth_in_a_16_bit_file_give_their_8_bit_twin(driver, bits, alpha):
    pixels = (COLOURS / 255 * (2**bits - 1)).round().astype(np.uint16)
    options = {"photometric": "RGB", "alpha": "YES"} if driver == "GTiff" else {}
    pixels = np.dstack([pixels, np.full(GREY.shape, 65535, np.uint16)]) if alpha else pixels
    assert np.array_equal(decode(deep(pixels, driver, **options), 40), COLOURS)


def test_fractions_and_a_stated_depth_give_their_8_bit_twin():
    assert np.array_equal(decode(deep(COLOURS / np.float32(255), photometric="RGB"), 40), COLOURS)
    dark = COLOURS // 8
    packed = deep((dark / 255 * 4095).round().astype(np.uint16), nbits=12, photometric="RGB")
    assert np.array_equal(decode(packed, 40), dark)


def test_brightness_never_jumps_between_ranges_or_for_a_hot_pixel():
    tops = np.geomspace(300, 65535, 400)
    means = np.array([eight_bit((GREY[None] / 255 * top).astype(np.uint16)).mean() for top in tops])
    assert means.min() > GREY.mean() / 4
    assert np.abs(np.diff(np.log(means))).max() < 0.08
    hot = (GREY / 255 * 4095).round().astype(np.uint16)
    hot[0, 0] = 65535
    assert np.array_equal(np.asarray(decode(encoded(hot), 40))[1:], RGB[1:])


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_deep_file_keeps_its_rotation_and_its_camera(kind):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Canon", 0x0110: "Canon EOS R5\0"})
    decoded = files.decode(encoded(np.rot90(GREY).astype(np.uint16) * 257, kind, exif=exif), 40)
    assert np.array_equal(decoded.picture, RGB)
    assert decoded.camera == "Canon EOS R5"


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_exif_rotation_is_undone(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = decode(encoded(np.rot90(RGB), kind, exif=exif, **({"quality": 100} if kind == "JPEG" else {})), 40)
    assert np.abs(np.asarray(upright, int) - RGB).max() <= 3


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_phones_heic_is_upright_and_sharp_and_names_its_camera(orientation):
    exif, grain = Image.Exif(), np.tile(RGB, (4, 4, 1))
    exif.update({0x0112: orientation, 0x010F: "Apple", 0x0110: "iPhone 15"})
    stored = np.rot90(grain) if orientation == 6 else grain
    data = encoded(stored, "HEIF", exif=exif.tobytes(), quality=-1, thumbnails=[135])
    decoded = files.decode(data, 81)
    assert decoded.camera == "Apple iPhone 15"
    assert np.abs(np.asarray(decoded.picture, int) - grain).max() <= 3
    with pytest.raises(InputError, match=r"damaged|not a"):
        decode(data[: len(data) // 2], 81)


def test_the_fast_png_decoder_matches_pillow_and_refuses_damage(monkeypatch):
    colours, exif = np.dstack([GREY, GREY[::-1], GREY // 2]), Image.Exif()
    exif[0x0112] = 6
    data = encoded(colours)
    expected = decode(data, 13)
    monkeypatch.setattr(files, "LARGE_PIXELS", 0)
    assert np.array_equal(decode(data, 13), expected)
    assert np.array_equal(decode(encoded(np.rot90(colours), exif=exif), 40), colours)
    for damaged in (data[:900], data[:900] + bytes(20) + data[920:]):
        with pytest.raises(InputError, match="damaged"):
            decode(damaged, 13)


def test_a_transparent_margin_is_cut_away():
    padded = np.pad(np.dstack([RGB, np.full_like(GREY, 255)]), [(9, 9), (5, 5), (0, 0)])
    assert np.array_equal(decode(encoded(padded), 40), RGB)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a JPEG"),
        (encoded(RGB)[:900], "damaged"),
        (encoded(GREY.astype(np.uint16) * 257)[:900], "damaged"),
        (encoded(GREY.astype(np.uint16) * 257, "TIFF")[:900], "damaged"),
        (encoded(RGB[:8]), "each side"),
        (encoded(RGB, "GIF"), "not a"),
    ],
    ids=["empty", "cut", "cut deep PNG", "cut deep TIFF", "sliver", "gif"],
)
def test_a_file_that_is_no_usable_picture_says_why(data, message):
    with pytest.raises(InputError, match=message):
        decode(data, 40)


def test_inputs_past_a_limit_are_refused(monkeypatch, tmp_path):
    with pytest.raises(LimitError, match="pixels"):
        decode(encoded(Image.new("1", (9000, 9000)))[:100], 40)
    with pytest.raises(LimitError, match="bytes"):
        photos.open_photo(photos.Photo("a", "a", size=photos.MAX_BYTES + 1), 40)
    monkeypatch.setattr(photos, "MAX_IMAGES", 1)
    touch(tmp_path, "a.jpg", "b.jpg")
    with pytest.raises(LimitError, match="images"):
        Listing(tmp_path).photos()


def test_a_wider_field_is_cropped_and_a_narrower_one_mirrored():
    picture = Image.fromarray(RGB[:, :40])
    assert np.array_equal(centre_square(picture, 2), RGB[10:30, 10:30])
    mirrored = np.asarray(centre_square(picture, 0.5))
    assert np.array_equal(mirrored[20:60, 20:60], RGB[:, :40])
    assert np.array_equal(mirrored[20:60, :20], RGB[:, 19::-1])


def xylotron(taxon, number=12345):
    return f"{taxon}_MADw_{number:09}__2020-01-31_10-15-00__18312043__user.png"


@pytest.mark.parametrize("specimen_folders", [False, True])
@pytest.mark.parametrize(
    ("folder", "taxon", "filed_as"),
    [
        ("images/2020-01-31__18312043__user/Cedrela_odorata", "Cedrela_odorata", ""),
        ("2020-01-31__18312043__user", "Cedrela_odorata", ""),
        ("monday/cedrela odorata", "Cedrela_odorata", ""),
        ("monday/Hesperocyparis_x-leylandii", "Hesperocyparis_x-leylandii", ""),
        (".", "Cedrela_odorata", ""),
        ("2020-01-31__18312043__user/Swietenia_humilis", "Cedrela_odorata", "Swietenia_humilis"),
        ("Meliaceae", "Cedrela_odorata", "Meliaceae"),
    ],
)
def test_a_xylotron_name_gives_the_wood_and_specimen_in_any_folder(tmp_path, folder, taxon, filed_as, specimen_folders):
    touch(tmp_path, f"{folder}/{xylotron(taxon)}")
    [photo] = Listing(tmp_path, specimen_folders).photos()
    assert (photo.label, photo.specimen, photo.filed_as) == (taxon, "MADw_000012345", filed_as)


def test_any_other_image_takes_its_first_folder_that_is_no_session(tmp_path):
    touch(tmp_path, "2020-01-31__183__me/ash/a.png", "oak/1/b.JPG", "notes.txt", "._other.jpg", "phone.heic")
    assert [photo.label for photo in Listing(tmp_path).photos()] == ["ash", "oak", ""]


def test_folders_that_contradict_xylotron_names_are_noted(tmp_path):
    session = "2020-01-31__18312043__user"
    touch(tmp_path, *(f"{session}/Toona_ciliata/{xylotron(*n)}" for n in [("Toona_ciliata", 1), ("Khaya_sp", 2)]))
    [note] = collection_notes(labelled_photos(Listing(tmp_path), {}))
    assert "names of 1 images disagree" in note
    assert "is in Toona_ciliata, but counts as Khaya_sp" in note


def test_folders_are_specimens_only_when_asked_and_never_merge(tmp_path):
    touch(tmp_path, "ash/1/a.jpg", "oak/1/a.jpg", "oak/B7/a.jpg")
    assert [photo.specimen for photo in Listing(tmp_path).photos()] == ["", "", ""]
    assert [photo.specimen for photo in Listing(tmp_path, True).photos()] == ["ash/1", "oak/1", "B7"]


def test_a_table_keeps_a_row_for_each_bad_path(tmp_path):
    touch(tmp_path, "photos/a.jpg")
    rows = [
        "File;Species;Specimen ID;field_mm",
        r"photos\a.jpg;oak;007;6,35",
        "no/b.jpg;oak;8;",
        ";oak;9;",
        "c;oak;;wide",
    ]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    good, missing, empty, wide = Listing(tmp_path / "list.csv").photos()
    assert (good.url, good.specimen, good.field_mm, good.fault) == (
        f"{tmp_path.as_posix()}/photos/a.jpg",
        "007",
        6.35,
        "",
    )
    assert "does not exist" in missing.fault
    assert "list.csv row 4" in empty.fault
    assert "'wide'" in wide.fault


def test_a_changed_file_changes_the_fingerprint(tmp_path):
    touch(tmp_path, "a.jpg")
    listing = Listing(tmp_path)
    before = fingerprint(listing, listing.photos())
    assert fingerprint(listing, listing.photos()) == before
    (tmp_path / "a.jpg").write_bytes(b"yy")
    assert fingerprint(listing, listing.photos()) != before


def test_a_declared_name_may_be_split_over_two_columns():
    species = ["robur", "Q. robur", "Quercus robur", "", "Fagus sylvatica"]
    table = pd.DataFrame({"Sample ID": list("abcde"), "Genus": "Quercus", "Species": species})
    assert list(read_declared(table)["declared"]) == ["Quercus robur"] * 3 + ["Quercus", "Fagus sylvatica"]


def test_a_taxon_cannot_join_two_classes():
    with pytest.raises(InputError, match="row 2: oak"):
        read_merges(pd.DataFrame({"taxon": ["oak", "oak"], "class": ["a", "b"]}))
