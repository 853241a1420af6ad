"""The demo's second table: simulated monthly rents of flats, which are a sum of known parts and noise."""

from dataclasses import dataclass

import numpy as np
import polars as pl

_FLATS = 1000
_BASE_RENT = 250
_NOISE = 50  # its standard deviation
_RENT_A_SQUARE_METRE = 9
#: Each dear quarter's longitude, latitude, radius in degrees, and what it adds at its heart.
_QUARTERS = ((13.36, 52.52, 0.05, 600), (13.47, 52.47, 0.035, 400))
_CHEAPEST_AGE = 50  # new and old buildings are both dear
_AGE_PREMIUM = 330  # of a new building
_CONDITION_PREMIUMS = {"worn": -110, "fair": 0, "renovated": 130}


@dataclass(frozen=True, eq=False)
class Planted:
    """One part of the rent, with its value for each flat."""

    columns: tuple[str, ...]
    description: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Rents:
    flats: pl.DataFrame
    rents: np.ndarray
    parts: tuple[Planted, ...]

    @property
    def idle_columns(self) -> list[str]:
        return [name for name in self.flats.columns if not any(name in part.columns for part in self.parts)]

    def share(self, part: Planted) -> float:
        """The part's share of the variance, which is how a term's share is measured too."""
        return float(part.values.var() / sum(other.values.var() for other in self.parts))


def simulated_rents() -> Rents:
    """Draws the same table every time."""
    rng = np.random.default_rng(0)
    flats = pl.DataFrame(
        {
            "longitude": rng.uniform(13.25, 13.55, _FLATS).round(4),
            "latitude": rng.uniform(52.42, 52.6, _FLATS).round(4),
            "size": rng.uniform(30, 95, _FLATS).round(1),
            "age": rng.integers(0, 2 * _CHEAPEST_AGE, _FLATS),
            "condition": rng.choice(list(_CONDITION_PREMIUMS), _FLATS),
            "floor": rng.integers(0, 8, _FLATS),
            "photos": rng.integers(1, 25, _FLATS),
            "door": rng.choice(["red", "green", "white"], _FLATS),
        }
    )
    size = _RENT_A_SQUARE_METRE * flats["size"].to_numpy()
    age = _AGE_PREMIUM * np.square(flats["age"].to_numpy() / _CHEAPEST_AGE - 1)
    condition = np.array([_CONDITION_PREMIUMS[level] for level in flats["condition"]])
    parts = (
        Planted(("size",), f"A line in size, {_RENT_A_SQUARE_METRE} for each unit", size),
        Planted(("longitude", "latitude"), "Two dear quarters on the map", _location_premiums(flats)),
        Planted(("age",), "A U-shaped curve in age", age),
        Planted(("condition",), "A level for each condition", condition),
    )
    rents = _BASE_RENT + sum(part.values for part in parts) + rng.normal(0, _NOISE, _FLATS)
    return Rents(flats, rents.round(), parts)


def _location_premiums(flats: pl.DataFrame) -> np.ndarray:
    places = flats.select("longitude", "latitude").to_numpy()
    premiums = np.zeros(len(flats))
    for longitude, latitude, radius, premium in _QUARTERS:
        squared_distances = np.square(places - [longitude, latitude]).sum(axis=1)
        premiums += premium * np.exp(-squared_distances / (2 * radius**2))
    return premiums
