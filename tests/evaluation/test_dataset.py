import pytest

from mien.errors import InvalidRequest
from mien.evaluation.dataset import load_directory_dataset, load_split_dataset


@pytest.fixture
def directory(tmp_path):
    for name in ["007/b.jpg", "007/a.JPG", "007/later/c.png", "Zoe\u0308/1.pgm", "Zoe\u0308/2.pgm", "solo/1.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def load_csv_texts(directory, gallery, probes):
    (directory / "gallery.csv").write_text(gallery, encoding="utf-8")
    (directory / "probes.csv").write_text(probes, encoding="utf-8")
    return load_split_dataset(directory, directory / "gallery.csv", directory / "probes.csv")


def test_directory_dataset_enrolls_the_first_images_and_ignores_system_files(directory):
    (directory / "__MACOSX").mkdir()
    for name in ["007/._a.JPG", "007/.DS_Store", "007/Thumbs.db", "__MACOSX/a.jpg", "007/notes.txt", "loose.jpg"]:
        (directory / name).touch()
    dataset = load_directory_dataset(directory, 1)
    assert [image.name for image in dataset.gallery] == ["007/a.JPG", "Zoë/1.pgm", "solo/1.png"]
    assert [image.person for image in dataset.probes] == ["007", "007", "Zoë"]
    assert dataset.skipped == ["007/notes.txt", "loose.jpg"]
    assert [image.name for image in load_directory_dataset(directory, 2).probes] == ["007/later/c.png"]


def test_directory_dataset_raises_without_enough_people_or_probes(directory):
    with pytest.raises(InvalidRequest, match="one subdirectory of images per person"):
        load_directory_dataset(directory / "solo", 1)
    with pytest.raises(InvalidRequest, match="No probe image remains"):
        load_directory_dataset(directory, 3)


def test_csv_dataset_sorts_eyes_and_defaults_the_person_to_the_directory(directory):
    gallery = "Image;Left X;Left Y;Right X;Right Y\n007\\a.JPG;60,5;41;20;40\nsolo/1.png;;;;\n"
    dataset = load_csv_texts(directory, gallery, "person,image\n007,007/later/c.png\nguest,007/b.jpg\n")
    assert [(image.person, image.eyes) for image in dataset.gallery] == [
        ("007", ((20, 40), (60.5, 41))),
        ("solo", None),
    ]
    assert [image.person for image in dataset.probes] == ["007", "guest"]


def test_csv_dataset_finds_a_file_in_any_unicode_normal_form(directory):
    (probe,) = load_csv_texts(directory, "image\nZoë/1.pgm\nsolo/1.png\n", "image\nZoe\u0308/2.pgm\n").probes
    assert (probe.person, probe.path.is_file()) == ("Zoë", True)


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        ("image\n007/x.jpg\n", "line 2: there is no file '007/x.jpg'"),
        ("image\n007/b.jpg\n./007/a.JPG\n", "line 3: 007/a.JPG is in the gallery too"),
        ("image,person\n007/b.jpg,7\n", "line 2: the person '7' is '007' in the gallery"),
        ("image,person\n007/b.jpg,\n", "line 2: `person` is empty"),
        ("image,left_x\n007/b.jpg,3\n", "line 2: left_y is ''"),
        ("image,person\n007/b.jpg,guest\n", "No person in"),
    ],
)
def test_csv_dataset_raises_for_an_invalid_probe_list(directory, probes, message):
    with pytest.raises(InvalidRequest, match=message):
        load_csv_texts(directory, "image\n007/a.JPG\nsolo/1.png\n", probes)


def test_split_dataset_reads_two_directories_and_keeps_their_names_apart(tmp_path):
    for name in [
        "a/photos/ann/1.jpg",
        "a/photos/bob/1.jpg",
        "b/photos/ann/1.jpg",
        "b/photos/guest/1.jpg",
        "b/photos/x.txt",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    dataset = load_split_dataset(None, tmp_path / "a/photos", tmp_path / "b/photos")
    assert [image.name for image in dataset.gallery] == ["a/photos/ann/1.jpg", "a/photos/bob/1.jpg"]
    assert [(image.name, image.person) for image in dataset.probes] == [
        ("b/photos/ann/1.jpg", "ann"),
        ("b/photos/guest/1.jpg", "guest"),
    ]
    assert dataset.skipped == ["b/photos/x.txt"]

    (tmp_path / "b/probes.csv").write_text("image\nphotos/ann/1.jpg\n")
    assert load_split_dataset(None, tmp_path / "a/photos", tmp_path / "b/probes.csv").probes == dataset.probes[:1]
    with pytest.raises(InvalidRequest, match="is in the gallery too"):
        load_split_dataset(None, tmp_path / "a/photos", tmp_path / "a/photos")
