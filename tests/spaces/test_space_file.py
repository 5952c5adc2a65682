import pytest
import yaml

from spaces.errors import UserError
from spaces.space import Range
from spaces.space_file import MAX_BYTES, PRESETS, load_space, stored_space

CLEAN = """\
head: [unet, unetplusplus]
backbone: [mit_b0, resnet18]
resolution: [64, 128]
topology_loss: [none, cl_dice]
learning_rate: {low: 1e-4, high: 3e-3, log: true}
pretrained: false
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "space.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_space(path, lambda: "small")

    return read


def test_a_scalar_is_fixed_a_list_a_choice_and_a_mapping_a_range(read):
    space = read(CLEAN)
    assert space.keys["pretrained"] == (False,)
    assert space.keys["resolution"] == (64, 128)
    assert space.keys["learning_rate"] == Range(1e-4, 3e-3, log=True)


def test_keys_left_out_come_from_the_extended_preset(read):
    small, crown = (load_space(name, None).keys for name in ("small", "crown-paper"))
    assert read("head: unet").keys["epochs"] == small["epochs"]
    assert read("extends: Crown Paper\nhead: un1").keys["epochs"] == crown["epochs"] == (1000,)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.upper(),
        "# My space\n" + CLEAN,
        CLEAN.replace("unetplusplus", "U-Net++").replace("mit_b0", "MiT-B0"),
        CLEAN.replace("learning_rate", "learning-rate").replace("false", "no"),
        CLEAN.replace("[64, 128]", "[064, 128, 128]"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, saved):
    assert read(saved) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("backbones: [resnet18]", "Did you mean 'backbone'"),
        ("head: unte", "Did you mean 'unet'"),
        ("head: [unet; fpn]", r"\[a, b\]"),
        ("dice_weight: 0,5", "decimal with a point"),
        ("dice_weight: 1.5", "less than or equal to 1"),
        ("learning_rate: .nan", "learning_rate"),
        ("patience: 99999999999999999999", "less than or equal to"),
        ("epochs: 2.5", "integer"),
        ("epochs: 3\nepochs: 4", "second time on line 2"),
        ("epochs:", "line 1 should hold a single value"),
        ("head: []", "empty"),
        ("scale: 0.5\nresolution: 256", "`scale` on line 1 and `resolution` on line 2 exclude"),
        ("steps: 100\nepochs: 3", "exclude each other"),
        ("scale: 0", "greater than 0"),
        ("scale: 50", "less than or equal to 4"),
        ("scale: 1/0", "'1/0' will not do"),
        ("crop: 128", "needs a `scale`"),
        ("extends: auto", "segfront check"),
        ("families: {}", "empty"),
        ("families: {a: {epochs: [1, 2]}, b: {epochs: {low: 1, high: 3}}}", "Use one form"),
        ("resolution: {low: 64, high: 128}", "not a range"),
        ("dice_weight: {low: 1, high: 0.5}", "above"),
        ("weight_decay: {low: 0, high: 0.1, log: true}", "above 0"),
        ("My space\nhead: unet", "line 2"),
        ("head:unet", "space after the colon"),
        ("", "empty"),
        ("head: " + "[" * 5000, "nest at most"),
        ("#" * (MAX_BYTES + 1), "KiB"),
        ("head: &a [unet]\nbackbone: [*a, *a]", "single value"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_space_as_stored_with_a_run_reads_back_the_same(read, preset):
    space = load_space(preset, None)
    again = read(yaml.safe_dump(space.as_written()))
    assert (again.keys, again.pairs) == (space.keys, space.pairs)


def test_a_files_budget_or_grid_replaces_the_presets_budget(read):
    assert read("options: {objective: iou}").options["trials"] == "16"
    assert read("options: {time: 2h}").options == {"time": "2h"}
    assert read("options: {sampler: grid}").options == {"sampler": "grid"}


def workable(space):
    return [params for params in space.grid() if space.why_not(params) is None]


def test_the_branch_preset_is_22_models_at_3_resolutions():
    assert len(workable(load_space("branch-paper", None))) == 66


def test_the_crown_preset_is_5_networks_with_3_losses_and_5_indices():
    assert len(workable(load_space("crown-paper", None))) == 20


def test_new_heads_lift_the_pairs_of_the_extended_preset(read):
    assert len(workable(read("extends: branch-paper\nhead: fpn\nbackbone: mit_b0"))) == 3


def test_scale_and_steps_replace_the_inherited_resolution_and_epochs(read):
    params = read("scale: 1/3\nsteps: 500").complete({})
    assert (params["scale"], params["crop"], params["steps"]) == (1 / 3, 128, 500)
    assert not {"resolution", "epochs", "depth"} & set(params)
    assert not {"scale", "crop", "steps"} & set(read("head: unet").complete({}))


FAMILIES = """\
extends: demo
dice_weight: 0.7
families:
  crops: {head: twig, scale: [0.5, 1], depth: [3, 4], decoder_width: 1, steps: 100}
  wide: {head: twig, scale: [0.25, 0.5], decoder_width: 2, steps: 50}
  squares: {head: unet, backbone: resnet18, resolution: [64, 96], decoder_width: 0.5}
"""


def test_each_family_keeps_to_its_own_keys_and_values(read):
    space = read(FAMILIES)
    assert space.keys["scale"] == (0.5, 1, 0.25)
    assert len(workable(space)) == 4 + 2 + 2
    chosen = {"family": "wide", "scale": 0.25, "depth": 3, "resolution": 96, "backbone": "x"}
    assert space.active(chosen) == {"family": "wide", "scale": 0.25}
    assert (space.complete(chosen)["steps"], space.why_not(chosen)) == (50, None)
    assert "no scale of 1" in space.why_not(chosen | {"scale": 1})
    assert "scale" not in space.complete(chosen | {"family": "squares"})


@pytest.mark.parametrize(
    "text", [FAMILIES, "scale: 1\nfamilies: {a: {crop: 64}, b: {resolution: 96}}"]
)
def test_families_as_stored_with_a_run_read_back_the_same(read, text):
    space = read(text)
    assert stored_space(space.as_written()).families == space.families
    assert read(yaml.safe_dump(space.as_written())).families == space.families
