"""The search methods, with their settings: `EvolvedSVC(method=TreeGP(population=100))`."""

from kernevo.search.methods.auto import Auto
from kernevo.search.methods.base import Strategy
from kernevo.search.methods.blind import Random
from kernevo.search.methods.combined_ga import CombinedGA
from kernevo.search.methods.genetic_kernel import GeneticKernel
from kernevo.search.methods.grid import Grid, PolyGrid, RadialGrid
from kernevo.search.methods.tree_gp import TreeGP

__all__ = ["Auto", "CombinedGA", "GeneticKernel", "Grid", "PolyGrid", "RadialGrid", "Random", "Strategy", "TreeGP"]
