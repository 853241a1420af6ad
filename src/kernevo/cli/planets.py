"""The demo's first table: simulated planets, whose periods follow Kepler's third law with a little noise."""

import numpy as np
import polars as pl

PLANTED_LAW = "period = 365.25 * axis**1.5 / star_mass**0.5, with 2% of noise"

_PLANETS = 400
_NOISE = 0.02


def simulated_planets() -> tuple[pl.DataFrame, np.ndarray]:
    """Draws the same planets every time, and their periods in days. Axes are in AU, and masses in suns."""
    rng = np.random.default_rng(0)
    axis = np.exp(rng.uniform(-3, 1.5, _PLANETS)).round(4)
    star_mass = rng.lognormal(0, 0.35, _PLANETS).round(3)
    planets = pl.DataFrame(
        {
            "axis": axis,
            "star_mass": star_mass,
            "star_temperature": (5800 * star_mass**0.5 * rng.lognormal(0, 0.05, _PLANETS)).round(),
            "planet_mass": rng.lognormal(0, 1, _PLANETS).round(3),
        }
    )
    return planets, 365.25 * axis**1.5 / star_mass**0.5 * rng.lognormal(0, _NOISE, _PLANETS)
