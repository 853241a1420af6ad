import numpy as np
import pytest

from kernevo.data.features import Features
from kernevo.runtime.stopping import Stop
from kernevo.search.blending import Blender
from kernevo.svm.data import TrainingData


@pytest.mark.parametrize("classes", [0, 2])
def test_independent_errors_are_averaged_and_noise_is_left_out(classes):
    truth, first, second, noise = np.random.default_rng(0).normal(size=(4, 3000, 1))
    held = TrainingData(
        Features.unnamed(truth), (truth[:, 0] > 0) * 1 if classes else truth[:, 0], np.ones(3000), classes
    )
    blender = Blender.of([truth + first, 3 * noise, truth + second], held, False, Stop())
    np.testing.assert_allclose(blender.weights(3, Stop()), [0.5, 0, 0.5], atol=0.12)
    assert blender.weights(1, Stop()).tolist() == [1, 0, 0]
