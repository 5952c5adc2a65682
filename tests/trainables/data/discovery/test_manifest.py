import pytest

from spaces.errors import UserError
from tests.trainables.data.sets import load, notes, write

SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
ROWS = [
    f"a/é {n}.png,b/{7 - n}.png,{split},tree {n // 2},s{n % 2}" for n, split in enumerate(SPLITS)
]
PLAIN = "\n".join(["image,mask,split,group,stratum", *ROWS, ""])
SAVED = {
    "BOM": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", " , "),
    "case": PLAIN.replace("image,mask,split", "Image Path,MASK_FILE,Split")
    .replace("val", "Validation")
    .replace("tree 1", "Tree 1", 1),
    "blank rows": "\n" + PLAIN.replace("\n", "\n,,,,\n\n"),
    "title": "Orchard survey; images, masks,,,\n\n" + PLAIN,
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in PLAIN.splitlines()),
    "names in other case": PLAIN.upper(),
    "decomposed accents": PLAIN.replace("é", "e\u0301"),
    "backslashes": PLAIN.replace("/", "\\"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "row order": "\n".join(["image,mask,split,group,stratum", *ROWS[::-1]]),
}


@pytest.fixture
def manifest(tmp_path):
    for number in range(8):
        write(tmp_path, f"a/é {number}.png", f"b/{7 - number}.png", [number])
    path = tmp_path / "pairs.csv"
    path.write_bytes(PLAIN.encode())
    return path


@pytest.mark.parametrize("form", SAVED)
def test_manifest_reads_the_same_however_it_was_saved(manifest, form):
    plain = load(manifest)
    assert [(p.mask.stem, p.split) for p in plain.pairs] == list(
        zip("76543210", SPLITS, strict=True)
    )
    manifest.write_bytes(SAVED[form].encode())
    assert load(manifest).pairs == plain.pairs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.encode("cp1252"), "CSV UTF-8"),
        (PLAIN.encode("utf-16"), "CSV UTF-8"),
        ("\n".join(ROWS).encode(), "columns image and mask"),
        (b"image,mask\n", "Too few images"),
        (PLAIN.replace(",val,", ",holdout,").encode(), "line 6: the split 'holdout'"),
        (PLAIN.replace("b/3.png", "b/gone.png").encode(), r"gone.png cannot be opened"),
        ((PLAIN + "a/é 0.png,b/1.png,test,,").encode(), "has 2 masks"),
    ],
)
def test_a_faulty_manifest_names_the_cause(manifest, content, message):
    manifest.write_bytes(content)
    with pytest.raises(UserError, match=message):
        load(manifest)


def test_any_column_can_group(manifest):
    manifest.write_bytes(PLAIN.replace("split,group", "old,Tree ID").encode())
    pairs = load(manifest, group_by="tree id").pairs
    assert len({(pair.group, pair.split) for pair in pairs}) == 4


def test_a_folder_follows_the_manifest_in_it(manifest):
    write(manifest.parent, "a/new.png", None, [9])
    dataset = load(manifest.parent)
    assert dataset.pairs == load(manifest).pairs
    assert "new.png" in notes(dataset)
