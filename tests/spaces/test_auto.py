import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spaces.auto import DataFacts, Hardware, derive
from spaces.catalog.rough_cost import rough_gflops
from spaces.keys import architecture_of
from spaces.settings import Settings
from spaces.space import Range
from spaces.space_file import stored_space

LAPTOP, CLUSTER = Hardware(2, 0), Hardware(64, 8)


def facts(shape=(2000, 3000), stroke=8.0, photos=30, **more):
    pixels = photos * math.prod(shape)
    usual = DataFacts(photos, shape, min(shape), stroke, False, pixels, pixels // 3, 1e12)
    return replace(usual, **more)


def derived(data, hardware=LAPTOP, step=0.02, **options):
    space, reasons = derive(data, hardware, Settings(**options), lambda: step)
    return space, " ".join(reasons)


def small(space, key):
    return space.families["small_twig"].keys[key]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.builds(
        facts,
        st.tuples(st.integers(1, 9000), st.integers(1, 9000)),
        st.floats(1, 900),
        st.integers(3, 5000),
        room_bytes=st.sampled_from([0, 1e9, 1e12]),
        is_demo=st.booleans(),
    ),
    st.sampled_from([LAPTOP, CLUSTER]),
    st.sampled_from([None, 1, 720, 1e6]),
    st.sampled_from([None, 1e-6, 0.05, 50]),
)
def test_any_data_gets_a_space_that_trains_and_reads_back(data, hardware, time, max_gflops):
    space, _ = derived(data, hardware, time=time, max_gflops=max_gflops)
    assert not any(space.why_not(chosen) for chosen in space.shapes())
    assert stored_space(space.as_written()).families == space.families
    assert min(small(space, "scale")) * data.shortest_side >= 1


def test_scales_follow_the_width_of_the_strokes():
    fine, broad = (small(derived(facts(stroke=stroke))[0], "scale") for stroke in (4, 40))
    assert (fine, broad) == ((0.5, 0.7, 1), (0.045, 0.06, 0.09, 0.125, 0.18))
    assert max(small(derived(facts(stroke=2))[0], "scale")) == 2
    crowns = small(derived(facts((224, 224), stroke=70))[0], "scale")
    assert crowns == (0.35, 0.5, 0.7, 1)


def test_whole_photos_take_part_only_where_strokes_survive_a_square():
    assert "whole_photos" not in derived(facts())[0].families
    assert derived(facts(), CLUSTER)[0].families["whole_photos"].keys["resolution"] == (768, 1024)
    tiles = derived(facts((200, 200), stroke=14))[0]
    assert tiles.families["whole_photos"].keys["resolution"] == (96, 128, 192)


def test_trials_fit_the_time_and_the_machines_speed():
    def steps(key="increment", **options):
        return small(derived(facts((256, 256)), **options)[0], key)[0]

    assert steps(time="12m", step=0.01) == 2 * steps(time="12m", step=0.02) == 1000
    assert steps(time="12m") < steps(time="2h") < 10 * steps(time="12m")
    assert steps(time="12m", trials=5) == steps("steps", time="12m", sampler="grid") == 2000
    assert steps("steps", time="12m", folds=3) < 1000


def test_only_a_search_of_many_trials_tunes_the_recipe():
    assert not isinstance(small(derived(facts(), time="12m")[0], "learning_rate"), Range)
    assert isinstance(small(derived(facts(), CLUSTER, time="2h")[0], "learning_rate"), Range)
    assert derived(facts(), CLUSTER, time="2h", sampler="grid")[0].is_finite


def test_a_limit_moves_the_space_to_what_fits_it():
    space, reasons = derived(data := facts(), max_gflops=0.01)
    costs = [rough_gflops(architecture_of(space.complete(p)), data.shape) for p in space.grid()]
    assert sum(cost <= 0.01 for cost in costs) >= 9
    assert "pretrained_crops" not in space.families and "--max-gflops" in reasons


def test_scales_that_would_fill_the_disk_are_left_out():
    space, reasons = derived(facts((3024, 4032), stroke=5, photos=1500, room_bytes=100e9))
    assert max(small(space, "scale")) == 0.5 and "disk" in reasons


@pytest.mark.parametrize("has_up", [True, False])
def test_photos_are_turned_only_where_the_scene_has_no_up(has_up):
    assert small(derived(facts(has_up=has_up))[0], "rotate") == (not has_up,)
