import numpy as np
import pytest

from streamattn.saim.published import FR_SAIM, PLUS, SAIM, TWO, Networks, scene

TEMPLATES = np.array([TWO, PLUS])
each_model = pytest.mark.parametrize("model", [SAIM, FR_SAIM], ids=["SAIM", "FR-SAIM"])


@each_model
@pytest.mark.parametrize("network", Networks._fields)
def test_gradient_agrees_with_finite_differences(model, network):
    rng = np.random.default_rng(0)
    patches, templates = rng.random((11, 9)), rng.random((3, 9))
    state = Networks(rng.random(11), rng.random(9), rng.random(3))
    values = getattr(state, network)

    def energy(moved):
        return model.energy(state._replace(**{network: moved}), patches, templates)

    numeric = [
        (energy(values + nudge) - energy(values - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(values))
    ]
    assert getattr(model.gradient(state, patches, templates), network) == pytest.approx(numeric, abs=1e-5)


@each_model
@pytest.mark.parametrize("which", [0, 1], ids=["two", "plus"])
@pytest.mark.parametrize("corner", [(3, 3), (8, 5), (13, 13)])
def test_a_single_object_is_identified_and_selected_anywhere(model, which, corner):
    image = np.pad(TEMPLATES[which], [(at, 16 - at) for at in corner])
    run = model.run(image, TEMPLATES)
    assert run.winner == which
    assert divmod(run.course.selection[-1].argmax(), 17) == corner


@each_model
def test_two_objects_take_longer_than_one(model):
    both, two, plus = (model.run(scene(stimulus), TEMPLATES) for stimulus in ("both", "two", "plus"))
    assert both.winner is not None
    assert both.steps > max(two.steps, plus.steps)


@pytest.mark.parametrize("stimulus", ["both", "two", "plus"])
def test_free_energy_falls_at_every_step(stimulus):
    """With steps too long, the networks oscillate and cross the threshold by accident."""
    image = scene(stimulus)
    patches = np.lib.stride_tricks.sliding_window_view(image, (7, 7)).reshape(-1, 49)
    states = zip(*FR_SAIM.run(image, TEMPLATES).course, strict=True)
    energies = [FR_SAIM.energy(Networks(*state), patches, TEMPLATES.reshape(2, -1)) for state in states]
    assert np.diff(energies).max() < 0


def test_a_run_cut_short_has_no_winner():
    run = SAIM.run(scene("both"), TEMPLATES, max_steps=5)
    assert (run.winner, run.steps, len(run.course.knowledge)) == (None, 5, 6)
